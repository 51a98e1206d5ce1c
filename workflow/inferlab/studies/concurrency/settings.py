from typing import Annotated

from pydantic import Field

from inferlab.client.settings import EMBEDDED
from inferlab.settings import (
    Count,
    FilePath,
    Name,
    Natural,
    Objectives,
    Positive,
    Real,
    Settings,
    Sweep,
    shipped,
)

CONTROL = "control"
Level = Annotated[Count, Field(le=16_384)]


class Generation(Settings):
    """Streamed requests of made-up words, each unlike the others from its first token."""

    levels: list[Level] | None = None
    """Fixed concurrencies. By default, the readout's."""
    rates_per_s: list[Positive] = []
    """Poisson arrival rates."""
    trace: FilePath | None = None
    """A trace whose arrival times and lengths are sent as one more load."""
    requests: Annotated[Count, Field(le=5_000_000)] = 16
    """For each level and rate, and at least the level."""
    prompt_tokens: Annotated[Count, Field(le=2**21)] = 64
    """Aimed at, chat template included. The table has the server's own count."""
    output_tokens: Count = 16
    seed: Natural = 0


class Scoring(Settings):
    readout_temperature: Positive = 1.0
    """Divides the letters' logprobs before the softmax."""
    floor_logprob: Annotated[Real, Field(lt=0)] = -30.0
    """For a letter that is not among the top logprobs."""


class ConcurrencySettings(Scoring):
    """What concurrency costs and buys, and whether it changes the answers."""

    server: Name = EMBEDDED
    """An entry of `servers`, or `embedded`."""
    items: FilePath = shipped("data/items/computed.jsonl")
    max_items: Count | None = None
    """Use only the first so many."""
    levels: Sweep[Level] = [1, 4, 8]
    """Level 1 is always run, first as the reference and last as a control."""
    top_logprobs: Annotated[Count, Field(le=20)] = 20
    generation: Generation = Field(default_factory=Generation)
    objectives: Objectives = Field(default_factory=Objectives)

    def readout(self) -> dict[str, object]:
        return {
            "levels": sorted({1, *self.levels}),
            "max_items": self.max_items,
            "top_logprobs": self.top_logprobs,
        }

    def scoring(self) -> dict[str, object]:
        return self.model_dump(include=set(Scoring.model_fields))

    def loads(self) -> dict[str, object]:
        generation = self.generation
        levels = self.levels if generation.levels is None else generation.levels
        # The trace is known by its contents, not its path.
        swept = {"levels": sorted(set(levels)), "rates_per_s": sorted(set(generation.rates_per_s))}
        return generation.model_dump(exclude={"trace"}) | swept


def level_name(level: int) -> str:
    return f"level-{level}"
