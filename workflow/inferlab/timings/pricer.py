"""The one way to ask what a step costs, wherever the timings came from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple, Protocol, TypeAlias

from inferlab.step import Step

Cost: TypeAlias = tuple[float, bool]
"""Milliseconds, and whether they lie beyond what was timed. A replay makes millions, so it is a plain tuple."""


class StepPrice(NamedTuple):
    ms: float
    low_ms: float
    high_ms: float
    """A 90% interval, which takes the parts' errors to go the same way."""
    extrapolating: bool
    estimated: tuple[str, ...]


class Checked(NamedTuple):
    """A part of a pricer, held against timings that it was not fitted to."""

    part: str
    passed: bool
    error_pct: float | None


class LoadSeen(NamedTuple):
    """The highest means over any stretch of the requests that timings were learned from."""

    in_flight: float
    prompt_tokens: float
    request_tokens: float
    """Prompt and answer together."""
    least_in_flight: float
    """The lowest such mean."""


@dataclass(frozen=True)
class Verdict:
    """How far a pricer can be trusted. Each text is a clause that can follow a colon."""

    passed: bool
    reason: str
    checked: tuple[Checked, ...] = ()
    estimated: tuple[str, ...] = ()
    """What is priced without timings of its own."""
    doubts: tuple[str, ...] = ()
    """What else weakens the timings."""
    refusal: str | None = None
    """Why no step may be priced at all, whatever the user accepts."""
    seen: LoadSeen | None = None


class StepPricer(Protocol):
    """A pricer that subclasses this need only have a `verdict` and a `price`.

    `cost` and `decode_costs` are its fast paths. `pricing.checks` holds them to the same milliseconds.
    """

    @property
    def verdict(self) -> Verdict: ...

    def price(self, step: Step) -> StepPrice:
        """All of a step on one replica, with the communication between its ranks."""
        ...

    def cost(self, step: Step) -> Cost:
        price = self.price(step)
        return price.ms, price.extrapolating

    def decode_costs(self, contexts: Sequence[int]) -> Iterator[Cost]:
        """Without end: the step that decodes at these contexts, then the next, with each a token longer."""
        for done in count():
            yield self.cost(Step(decodes=[context + done for context in contexts]))

    def cost_together(self, steps: Sequence[Step]) -> Cost:
        """The steps of data-parallel ranks that wait for each other. An idle rank has none."""
        return max(map(self.cost, steps))
