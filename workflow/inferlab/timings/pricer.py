"""The one way to ask what a step costs, wherever the timings came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeAlias

from inferlab.serving.work import StepTimer, Work, work_of
from inferlab.step import Step, StepPrice

if TYPE_CHECKING:
    from inferlab.timings.learned.held_out import HeldOut

Cost: TypeAlias = tuple[float, bool]
"""Milliseconds, and whether they lie beyond what was timed."""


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
    first_token_ratio: float = 1
    """How much further off the time to first token can be than a step's time, at the end of their 90% intervals."""
    held_out: "HeldOut | None" = field(default=None, compare=False)
    """The requests on which each question's objectives are validated."""


class StepPricer(Protocol):
    """A pricer that subclasses this need only have a `verdict` and a `price`.

    A compiled `timer` is its fast path. `timings.checks` holds that to the same milliseconds.
    """

    @property
    def verdict(self) -> Verdict: ...

    def price(self, step: Step) -> StepPrice:
        """All of a step on one replica, with the communication between its ranks."""
        ...

    @property
    def timer(self) -> StepTimer:
        return PricedSteps(self)

    def cost(self, step: Step) -> Cost:
        work = work_of(step)
        return self.timer.ms(work), work.is_beyond

    def cost_together(self, steps: Sequence[Step]) -> Cost:
        """The steps of data-parallel ranks that wait for each other. An idle rank has none."""
        works = list(map(work_of, steps))
        return self.timer.together_ms(works), any(work.is_beyond for work in works)


class PricedSteps(StepTimer):
    def __init__(self, pricer: StepPricer) -> None:
        self._pricer = pricer

    def ms(self, work: Work) -> float:
        price = self._pricer.price(work.step())
        work.is_beyond = price.extrapolating
        return price.ms
