"""The windows that show the fleet as it is now: not those of a slow replica, nor those before a change of speed."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from inferlab.studies.calibration.metrics.equations import FEW_TERMS, regressed, shares_of
from inferlab.studies.calibration.replays import Serving

MOST_FITTED = 3000
NOTABLE, CLEAR = np.log(1.12), 4  # a ratio of speeds, and the standard errors that it must span
LEAST_OF_A_REPLICA, LEAST_TIMES, MOST_CHANGES = 4, 15, 4


class Present(NamedTuple):
    rows: pd.DataFrame
    unusual: dict[str, float]
    """Replicas, each with its time for a step over that of the others."""
    are_apart: bool
    """They are left out of `rows`. Half of a fleet is not, since a typical replica could be of either kind."""
    changed_at: int | None
    """The first window that is kept, if earlier ones had another speed."""


def _slowness(rows: pd.DataFrame, fitted: pd.DataFrame, serving: Serving) -> pd.Series:
    """The logarithm of each window's time for a token over that which the costs of the fitted ones give."""
    costs = regressed(fitted.iloc[:: 1 + len(fitted) // MOST_FITTED], serving, FEW_TERMS).costs
    return pd.Series(-np.log(shares_of(rows, serving)["tpot_s"] @ costs), rows.index)


def _change(slowness: pd.Series) -> int | None:
    """Where the series is best cut in two, if its parts clearly differ."""
    count = len(slowness)
    if count < 2 * LEAST_TIMES:
        return None
    sizes = np.arange(LEAST_TIMES, count - LEAST_TIMES + 1)
    sums = np.cumsum(slowness.to_numpy() - slowness.mean())[sizes - 1]
    cut = sizes[np.argmax(np.abs(sums) / np.sqrt(sizes * (count - sizes)))]
    before, after = slowness.iloc[:cut], slowness.iloc[cut:]
    is_clear = abs(before.median() - after.median()) > max(
        NOTABLE, CLEAR * np.hypot(before.sem(), after.sem())
    )
    return int(after.index[0]) if is_clear else None


def _unusual(slowness: pd.Series, rows: pd.DataFrame) -> dict[str, float]:
    """Each replica is compared with the others at the same time."""
    beside = slowness - slowness.groupby(rows["window"]).transform("quantile", 0.5, interpolation="lower")
    own = beside.groupby(rows["replica"], observed=True).agg(["median", "sem", "size"])
    found = own[
        (own["median"].abs() > np.maximum(NOTABLE, CLEAR * own["sem"])) & (own["size"] >= LEAST_OF_A_REPLICA)
    ]
    return {str(name): float(np.exp(each)) for name, each in found["median"].items()}


def present_of(rows: pd.DataFrame, serving: Serving) -> Present:
    changed_at, slowness = None, _slowness(rows, rows, serving)
    for _ in range(MOST_CHANGES):
        if (cut := _change(slowness.groupby(rows["window"]).median())) is None:
            break
        changed_at, rows = cut, rows[rows["window"] >= cut]
        slowness = _slowness(rows, rows, serving)
    if unusual := _unusual(slowness, rows):  # a slow replica's larger batches have bent the costs
        unusual = _unusual(_slowness(rows, rows[~rows["replica"].isin(list(unusual))], serving), rows)
    usual = rows[~rows["replica"].isin(list(unusual))]
    are_apart = 2 * len(unusual) < rows["replica"].nunique()
    return Present(usual if are_apart else rows, unusual, are_apart, changed_at)
