"""Whether the costs replay windows that they were not fitted to: their means, and their histograms' tails."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from inferlab.latency import LEAST_IN_TAIL, SPELLED_OUT
from inferlab.records.tables import Row
from inferlab.serving.arrays import Floats
from inferlab.studies.calibration.metrics.replays import Sample
from inferlab.studies.calibration.metrics.windows import Windows
from inferlab.studies.calibration.replays import Serving

# A few requests scatter by more, and so does a machine's speed over a few seconds.
LIMIT_PCT, LIMIT_OF_FEW_PCT, FEW_REQUESTS = 10.0, 20.0, 2000
ALLOWANCES = {"ttft_s": 3.0, "tpot_s": 1.0, "e2e_s": 1.5}
JUDGED_SHARE, LEAST_JUDGED = 0.7, 25  # of the windows, and the requests of one
# Near saturation, a change of speed that no fit could see moves a queue by far more than any limit.
UNSEEN_SPEED = 1.03
QUANTILES = {"p90": 0.9, "p99": 0.99}
LOADS, LEAST_OF_A_LOAD = ("light", "middle", "busy"), 4


class Validation(NamedTuple):
    passed: bool
    reason: str
    typical_error_pct: float
    windows: pd.DataFrame
    errors: list[Row]


def bucket_of(counts: Floats, edges: Floats, share: float) -> tuple[float, float]:
    """The ends of the bucket that holds that quantile."""
    place = int(np.searchsorted(np.cumsum(counts), share * counts.sum()))
    ends = [0.0, *edges, np.inf]
    return ends[place], ends[place + 1]


def _quantile_s(counts: Floats, edges: Floats, share: float) -> float:
    """As Prometheus's histogram_quantile gives it."""
    return float(np.interp(share * counts.sum(), np.append(0, np.cumsum(counts[:-1])), [0, *edges]))


def _miss_pct(low: Floats, high: Floats, measured_low: Floats, measured_high: Floats) -> Floats:
    """How far the replays lie outside what was measured."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(100 * (np.fmax(0, low / measured_high - 1) + np.fmin(0, high / measured_low - 1)))


def _mean_rows(measured: pd.DataFrame, replays: list[pd.DataFrame], metric: str) -> list[Row]:
    own = measured[metric].dropna()
    quick, usual, slow = (each[metric][own.index] for each in replays)
    if own.empty:
        return []
    misses_pct = _miss_pct(np.fmin(quick, slow), np.fmax(quick, slow), own, own)
    weights = measured["finished"][own.index]
    values = {
        "measured_s": own @ weights / weights.sum(),
        "predicted_s": usual.fillna(own) @ weights / weights.sum(),
    }
    return [{"statistic": "mean", "miss_pct": float(np.median(misses_pct))} | values]


def _tail_rows(
    measured: pd.DataFrame, replays: list[pd.DataFrame], metric: str, windows: Windows
) -> list[Row]:
    name = metric.removesuffix("_s")
    if f"{name}_counts" not in measured or not len(edges := windows.edges(name)):
        return []
    column = f"{name}_counts"
    counts, sizes = measured[column].sum(), measured[column].map(np.sum)
    # A replay has more or fewer requests than its window.
    pooled = [(each[column] * (sizes / each[column].map(np.sum).clip(lower=1))).sum() for each in replays]
    rows = []
    for statistic, share in QUANTILES.items():
        if (in_tail := counts.sum() * (1 - share)) >= LEAST_IN_TAIL:
            margin = 2 * np.sqrt(in_tail) / counts.sum()
            low, high = (bucket_of(counts, edges, share + sign * margin)[sign > 0] for sign in (-1, 1))
            quick, usual, slow = (_quantile_s(each, edges, share) for each in pooled)
            miss_pct = _miss_pct(*np.array([min(quick, slow), max(quick, slow), low, high]))
            values = {"measured_s": _quantile_s(counts, edges, share), "predicted_s": usual}
            rows.append({"statistic": statistic, "miss_pct": float(miss_pct)} | values)
    return rows


def _typical_error_pct(measured: pd.DataFrame, replayed: pd.DataFrame) -> float:
    """Of the time per output token. Windows of like load are joined until chance no longer decides their mean."""
    count = int(np.clip(measured["finished"].sum() // LEAST_JUDGED, 1, len(measured)))
    groups = np.arange(len(measured)) * count // len(measured)
    predicted = (replayed["tpot_s"] * measured["itl_count"]).groupby(groups).sum()
    errors = (predicted / measured["itl_sum_s"].groupby(groups).sum() - 1).abs()
    return 100 * float(errors.quantile(JUDGED_SHARE, interpolation="nearest"))


def validate(
    sample: Sample, windows: Windows, costs: Floats, serving: Serving, limit_pct: float | None
) -> Validation:
    """The sample's windows are in order of their load."""
    measured = sample.rows
    replays = [sample.replayed(costs * each, serving) for each in (1 / UNSEEN_SPEED, 1, UNSEEN_SPEED)]
    limit_pct = limit_pct or (LIMIT_PCT if measured["finished"].sum() >= FEW_REQUESTS else LIMIT_OF_FEW_PCT)
    loads = LOADS if len(measured) >= LEAST_OF_A_LOAD * len(LOADS) else ("all",)
    errors: list[Row] = []
    for load, places in zip(loads, np.array_split(measured.index, len(loads)), strict=True):
        own, replayed = measured.loc[places], [each.loc[places] for each in replays]
        for metric, allowance in ALLOWANCES.items():
            for row in _mean_rows(own, replayed, metric) + _tail_rows(own, replayed, metric, windows):
                error_pct = 100 * (row["predicted_s"] / row["measured_s"] - 1)
                named = {"load": load, "metric": metric, "requests": round(own["finished"].sum())}
                errors.append(named | row | {"error_pct": error_pct, "limit_pct": allowance * limit_pct})

    typical_pct = _typical_error_pct(measured, replays[1])
    passed = typical_pct <= limit_pct
    reason = (
        f"the median error in time per output token over the held-out windows is {typical_pct:.1f}%, "
        f"{'within' if passed else 'above'} the limit of {limit_pct:g}%"
    )
    worst = max(errors, key=lambda row: abs(row["miss_pct"]) / row["limit_pct"])
    if passed and abs(worst["miss_pct"]) > worst["limit_pct"]:
        passed, which = False, "" if worst["load"] == "all" else f"{worst['load']} "
        reason = (
            f"the {worst['statistic']} {SPELLED_OUT[worst['metric']]} of the {which}held-out windows is off by "
            f"{abs(worst['miss_pct']):.0f}%, above the limit of {worst['limit_pct']:g}%"
        )
    compared = measured.join(replays[1][list(SPELLED_OUT)].add_prefix("predicted_"))
    return Validation(passed, reason, typical_pct, compared, errors)
