"""How many drafted tokens stand: by position in the draft, and differently for each request."""

import math
from collections.abc import Sequence
from itertools import accumulate
from operator import mul
from statistics import fmean
from typing import NamedTuple

import pandas as pd


class Chances(NamedTuple):
    """Of one kind of request."""

    by_position: tuple[float, ...]
    """That a token stands if those before it did."""
    drafting: float = 1
    """That a step has a draft at all."""

    @classmethod
    def up_to(cls, k: int, known: Sequence[float], drafting: float) -> "Chances":
        """The last that is known goes on."""
        return cls(tuple([*known, *[known[-1]] * k][:k]), drafting)

    def reached(self) -> list[float]:
        """That each position stands."""
        return list(accumulate(self.by_position, mul))


class Acceptance(NamedTuple):
    k: int
    kinds: tuple[Chances, ...]
    """Requests take them in turn."""
    seed: int = 0

    @classmethod
    def counted(cls, counts: pd.DataFrame, k: int) -> "Acceptance":
        """From one method's rows: those of the least k that is as large, or else of the largest."""
        measured_k = min(counts["k"][counts["k"] >= k], default=counts["k"].max())
        kinds = []
        for row in counts[counts["k"] == measured_k].itertuples():
            known = [each / judged for each, judged in zip(row.accepted, row.judged, strict=True) if judged]
            drafting = 1 if math.isnan(row.drafting_pct) else row.drafting_pct / 100
            kinds.append(Chances.up_to(k, known or [0.0], drafting))
        return cls(k, tuple(kinds))

    def _tokens(self) -> list[float]:
        return [1 + each.drafting * sum(each.reached()) for each in self.kinds]

    def _mean_over_steps(self, values: Sequence[float]) -> float:
        """A request that accepts less takes more steps."""
        return fmean(values, [1 / tokens for tokens in self._tokens()])

    def tokens_a_step(self) -> float:
        return self._mean_over_steps(self._tokens())

    def drafting_share(self) -> float:
        return self._mean_over_steps([each.drafting for each in self.kinds])

    def reached(self, position: int) -> float:
        """The share of steps in which that position is drafted and stands."""
        return self._mean_over_steps([each.drafting * each.reached()[position] for each in self.kinds])

    def alpha(self) -> float:
        """Accepted over judged."""
        accepted = [self.reached(position) for position in range(self.k)]
        judged = self.drafting_share() + sum(accepted[:-1])
        return sum(accepted) / judged if judged else 0.0
