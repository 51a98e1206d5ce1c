"""One pass through the model, as the profiler, the scheduler and every pricer describe it."""

from collections.abc import Sequence
from typing import NamedTuple


class Chunk(NamedTuple):
    """New tokens of one sequence."""

    tokens: int
    cached: int


class Step(NamedTuple):
    prefills: Sequence[Chunk] = ()
    decodes: Sequence[int] = ()
    """The cached tokens of each sequence that runs one new token."""
    drafts: Sequence[Chunk] = ()
    """Each is a sequence's last token and the drafted ones that are verified with it."""
    logit_rows: int | None = None
    """By default one for each prefill and decode, and one for each token of a draft."""

    def tokens(self) -> int:
        return len(self.decodes) + sum([chunk.tokens for chunk in (*self.prefills, *self.drafts)])

    def logits(self) -> int:
        if self.logit_rows is not None:
            return self.logit_rows
        return len(self.prefills) + len(self.decodes) + sum([chunk.tokens for chunk in self.drafts])

    def sequences(self) -> list[Chunk]:
        return [*(Chunk(tokens=1, cached=cached) for cached in self.decodes), *self.drafts, *self.prefills]

    def longest(self) -> int:
        return max(chunk.cached + chunk.tokens for chunk in self.sequences())


class StepPrice(NamedTuple):
    ms: float
    low_ms: float
    high_ms: float
    """A 90% interval, which takes the parts' errors to go the same way."""
    extrapolating: bool
    estimated: tuple[str, ...]
