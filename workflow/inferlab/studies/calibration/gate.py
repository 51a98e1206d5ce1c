"""Whether the costs replay requests that they were not fitted to."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from inferlab.latency import SPELLED_OUT
from inferlab.records.tables import Row
from inferlab.scenario.objectives import METRICS
from inferlab.timings.learned.held_out import ALLOWANCES, HeldOut

# The stretch by which the fit is judged is worse than this share of them. A stall may spoil the few that are worse.
JUDGED_SHARE = 0.7
# A held-out load of probes is a few seconds, over which a shared machine's own speed moves by a tenth or more.
LOG_LIMIT_PCT, PROBES_LIMIT_PCT = 10.0, 20.0
TAILS, MOST_FAR_OFF = (0.9, 0.95), 0.2
LEAST_DRIFT = 0.03


class Gate(NamedTuple):
    passed: bool
    reason: str
    typical_error_pct: float
    drift: float
    """How far the server's speed over a stretch is from the fit's, as a share."""
    doubts: list[str]


def _ratios(held_out: pd.DataFrame, metric: str) -> pd.Series:
    return held_out[f"predicted_{metric}"] / held_out[metric]


def judge(held_out: pd.DataFrame, limit_pct: float, is_paired: bool = True) -> Gate:
    """Each request's end-to-end latency must be met. Its parts vary by chance, and need only be met on the whole:
    in their medians and their tails."""
    stretches = held_out["stretch"]
    by_stretch = 100 * (_ratios(held_out, "e2e_s") - 1).abs().groupby(stretches).median()
    typical_pct = float(by_stretch.quantile(JUDGED_SHARE, interpolation="nearest"))
    passed = typical_pct <= limit_pct
    reason = (
        f"the median error in end-to-end latency on held-out requests is {typical_pct:.1f}%, "
        f"{'within' if passed else 'above'} the limit of {limit_pct:g}%"
    )
    for metric in ("ttft_s", "tpot_s"):
        allowance = ALLOWANCES[metric]
        bias_pct = 100 * abs(_ratios(held_out, metric).median() - 1)
        if passed and bias_pct > allowance * limit_pct:
            passed = False
            reason = (
                f"the median error in {SPELLED_OUT[metric]} on held-out requests is {bias_pct:.1f}%, above the "
                f"limit of {allowance * limit_pct:g}%"
            )
    unseen = HeldOut(held_out, limit_pct, is_paired)
    tails = (unseen.missed_percentile(metric, share) for share in TAILS for metric in METRICS)
    if passed and (missed_tail := next(filter(None, tails), None)):
        passed, reason = False, missed_tail
    factor = 1 + limit_pct / 10
    far_off = (np.abs(np.log(_ratios(held_out, "ttft_s"))) > np.log(factor)).mean()
    if passed and far_off > MOST_FAR_OFF:
        passed = False
        reason = (
            f"the time to first token of {far_off:.0%} of the held-out requests is off by a factor of over "
            f"{factor:g}, as when some prompts are cached and no column cached_tokens says which"
        )
    doubts = []
    if passed and typical_pct > LOG_LIMIT_PCT:
        doubts.append(
            f"its error on held-out requests is {typical_pct:.0f}%, and an answer may be off by as much"
        )
    if passed and (missed := int((by_stretch > 2 * limit_pct).sum())):
        doubts.append(
            f"{missed} of the {len(by_stretch)} held-out time windows have an error of over {2 * limit_pct:g}%, "
            "as a stall or other traffic would cause"
        )
    speeds = np.log(_ratios(held_out, "tpot_s")).groupby(stretches).median().abs()
    return Gate(passed, reason, typical_pct, max(LEAST_DRIFT, float(speeds.quantile(JUDGED_SHARE))), doubts)


def held_out_errors(held_out: pd.DataFrame, is_probed: bool) -> list[Row]:
    """For each metric, and for the light and the heavy loads of probes apart."""
    kinds = held_out["load"].str.partition("-")[0] if is_probed else pd.Series("all", held_out.index)
    rows = []
    for kind, own in held_out.groupby(kinds, sort=False):
        for metric in METRICS:
            predicted, measured = own[f"predicted_{metric}"].mean(), own[metric].mean()
            rows.append(
                {
                    "load": kind,
                    "metric": metric,
                    "requests": own[metric].count(),
                    "predicted_s": predicted,
                    "measured_s": measured,
                    "error_pct": 100 * (predicted / measured - 1),
                    "typical_error_pct": 100 * (_ratios(own, metric) - 1).abs().median(),
                }
            )
    return rows
