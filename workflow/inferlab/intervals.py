"""95% intervals that stay honest with a handful of samples."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special  # scipy.stats calls the same functions, and takes over half a second more to import


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    def columns(self, name: str, unit: str = "") -> dict[str, float]:
        """The three table columns of an estimate, each ending in its unit."""
        return {f"{name}{unit}": self.value, f"{name}_low{unit}": self.low, f"{name}_high{unit}": self.high}

    def clipped(self, lowest: float, highest: float = np.inf) -> "Estimate":
        return Estimate(*np.clip(self, lowest, highest))

    def percent(self) -> "Estimate":
        return Estimate(*(100 * part for part in self))


def jackknife(sums: pd.DataFrame, statistic: Callable[[Any], Any], log: bool = False) -> Estimate:
    """A statistic of column totals, with a Student interval from leaving out one row at a time.

    A row is one independent unit, such as a prompt with all its repeats. With few units a bootstrap
    is far too narrow, and this is not. With one unit there is no interval.
    """
    sums = sums.astype(float)
    total, units = sums.sum(), len(sums)
    with np.errstate(divide="ignore", invalid="ignore"):
        value = float(statistic(total))
        if units < 2 or not np.isfinite(value):
            return Estimate(value if np.isfinite(value) else np.nan, np.nan, np.nan)
        left_out = np.asarray(statistic(-sums + total), dtype=float)
        spread = np.sqrt((units - 1) * np.var(np.log(left_out) if log else left_out))
        margin = special.stdtrit(units - 1, 0.975) * spread
        if log:
            return Estimate(value, value * np.exp(-margin), value * np.exp(margin))
    return Estimate(value, value - margin, value + margin)


def clustered_mean(values: pd.Series, clusters: pd.Series) -> Estimate:
    """The mean of values of which those in one cluster are not independent."""
    sums = values.astype(float).groupby(clusters).agg(["sum", "count"])
    return jackknife(sums[sums["count"] > 0], lambda total: total["sum"] / total["count"])


def wilson(successes: float, trials: float) -> Estimate:
    """A share of independent trials. Unlike a normal interval it has width at none and at all."""
    if not trials:
        return Estimate(np.nan, np.nan, np.nan)
    share, z = successes / trials, special.ndtri(0.975)
    centre = (successes + z**2 / 2) / (trials + z**2)
    margin = z * np.sqrt(trials * share * (1 - share) + z**2 / 4) / (trials + z**2)
    return Estimate(share, min(share, max(0, centre - margin)), max(share, min(1, centre + margin)))


def share_of_clusters(successes: pd.Series, trials: pd.Series) -> Estimate:
    """Wilson's interval, on as many independent trials as the clusters' disagreement makes them worth."""
    share = jackknife(
        pd.DataFrame({"yes": successes, "all": trials}), lambda total: total["yes"] / total["all"]
    )
    worth = float(trials.sum())
    if share.high > share.value:
        worth = min(
            worth, share.value * (1 - share.value) * (special.ndtri(0.975) / (share.high - share.value)) ** 2
        )
    elif share.value in (0, 1):  # nothing shows that a cluster is more than one trial
        worth = min(worth, float((trials > 0).sum()))
    return wilson(share.value * worth, worth)


def clustered_share(flags: pd.Series, clusters: pd.Series) -> Estimate:
    grouped = flags.astype(float).groupby(clusters)
    return share_of_clusters(grouped.sum(), grouped.count())


def paired_share_change(changes: pd.Series) -> Estimate:
    """The mean of paired changes in a share. Agresti and Min's two added pairs give it width at no change."""
    pairs = len(changes) + 2
    centre = changes.sum() / pairs
    margin = special.ndtri(0.975) * np.sqrt((((changes**2).sum() + 1) / pairs - centre**2) / pairs)
    mean = float(changes.mean())
    return Estimate(mean, min(mean, centre - margin), max(mean, centre + margin)).clipped(-1, 1)
