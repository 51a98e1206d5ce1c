"""Whether requests, measured or replayed, meet their objectives."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from inferlab.scenario.objectives import Goal, Objectives

Latencies: TypeAlias = pd.DataFrame | Mapping[str, NDArray[Any]]
"""With `output_tokens` and each metric, which is NaN for a request that got no answer."""


def _column(requests: Latencies, name: str) -> NDArray[np.float64]:
    return np.asarray(requests[name], dtype=float)


def within(requests: Latencies, limits_s: Mapping[str, float]) -> NDArray[np.bool_]:
    """An answer of a single token has no TPOT to miss."""
    is_within = ~np.isnan(_column(requests, "e2e_s"))
    for metric, limit in limits_s.items():
        is_exempt = metric == "tpot_s" and _column(requests, "output_tokens") == 1
        is_within &= (_column(requests, metric) <= limit) | is_exempt
    return is_within


def meets(requests: pd.DataFrame, objectives: Objectives) -> pd.Series:
    return pd.Series(within(requests, objectives.request_limits_s()), requests.index)


def strain(requests: Latencies, goal: Goal) -> float:
    """How much of what the goal allows is used. Above 1, it is missed."""
    if goal.share_pct is None:
        ((metric, limit),) = goal.limits_s.items()
        known = (values := _column(requests, metric))[~np.isnan(values)]
        return float(known.mean() / limit) if len(known) else 0.0
    is_within = within(requests, goal.limits_s)
    if goal.is_percentile and "tpot_s" in goal.limits_s:
        is_within = is_within[~is_within | (_column(requests, "output_tokens") != 1)]
    if not len(is_within):
        return 0.0
    return (np.count_nonzero(~is_within) + 1) / (goal.allowed_misses(len(is_within)) + 1)


def are_met(requests: Latencies, objectives: Objectives) -> bool:
    return all(strain(requests, goal) <= 1 for goal in objectives.goals())
