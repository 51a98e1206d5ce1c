"""Bounds on how much more often a setting fails a check than the first setting does.

Of a pair of answers with the same prompt and seed, the harm is 1 if only the first setting's passes, -1 if only the
other's does, and else 0. To test that its mean is at least m, bet a share of one's wealth that each harm is less.
If the mean is m or more, the wealth ever reaches 1/p with a chance of at most p (Ville's inequality), however often one
looks. The prompts need not be alike: the mean is then that of the prompts which were asked.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

STAKES = np.array([0.2, 0.4, 0.65, 0.9])
"""The best is high where pairs seldom differ, and low where they often do. The evidence is their mean wealth."""
MOST_PAIRS = 1_000_000


class Harm(NamedTuple):
    pairs: float
    broken: float
    mended: float

    @classmethod
    def of(cls, ours: NDArray[np.float64], first: NDArray[np.float64]) -> "Harm":
        """Each is 1 for a pass and 0 for a failure."""
        shared = min(len(ours), len(first))
        harms = first[:shared] - ours[:shared]
        return cls(shared, int((harms > 0).sum()), int((harms < 0).sum()))

    def mean(self) -> float:
        return (self.broken - self.mended) / self.pairs if self.pairs else math.nan

    def reversed(self) -> "Harm":
        return Harm(self.pairs, self.mended, self.broken)

    def is_below(self, margin: float, chance: float) -> bool:
        """Whether the mean is shown to be, with that chance of error."""
        counts = np.array([self.broken, self.pairs - self.broken - self.mended, self.mended])
        gains = (margin - np.array([1, 0, -1])) / (1 - margin)
        wealth = np.log1p(np.outer(STAKES, gains)) @ counts
        return bool(np.logaddexp.reduce(wealth) - math.log(len(STAKES)) >= -math.log(chance))

    def upper_bound(self, chance: float) -> float:
        low, high = -1.0, 1.0
        for _ in range(30):
            middle = (low + high) / 2
            low, high = (low, middle) if self.is_below(middle, chance) else (middle, high)
        return high

    def lower_bound(self, chance: float) -> float:
        return -self.reversed().upper_bound(chance)

    def pairs_needed(self, margin: float, chance: float) -> int:
        """An estimate, in all, if the setting is harmless and further pairs differ as often as these."""
        share, more = (self.broken + self.mended) / max(1, 2 * self.pairs), 0
        while more < MOST_PAIRS:
            later = Harm(self.pairs + more, self.broken + more * share, self.mended + more * share)
            if later.is_below(margin, chance):
                break
            more = math.ceil(1.05 * more + 1)
        return int(self.pairs) + more
