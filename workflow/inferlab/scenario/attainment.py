"""Whether requests, measured or replayed, meet their objectives."""

import math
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


def _is_exempt(requests: Latencies, metric: str) -> NDArray[np.bool_] | np.bool_:
    """An answer of a single token has no TPOT to miss."""
    return _column(requests, "output_tokens") == 1 if metric == "tpot_s" else np.False_


def within(requests: Latencies, limits_s: Mapping[str, float]) -> NDArray[np.bool_]:
    is_within = ~np.isnan(_column(requests, "e2e_s"))
    for metric, limit in limits_s.items():
        is_within &= (_column(requests, metric) <= limit) | _is_exempt(requests, metric)
    return is_within


def meets(requests: pd.DataFrame, objectives: Objectives) -> pd.Series:
    """Each request by itself, for attainment and goodput. Only `are_met` says whether the objectives hold."""
    return pd.Series(within(requests, objectives.request_limits_s()), requests.index)


def strain(requests: Latencies, goal: Goal) -> float:
    """How much of what the goal allows is used. Above 1, it is missed."""
    if goal.share_pct is None:
        ((metric, limit),) = goal.limits_s.items()
        # Failures count against `attainment_pct`. An answer whose time is unknown leaves the mean unknown.
        values = _column(requests, metric)[within(requests, {}) & ~_is_exempt(requests, metric)]
        if np.isnan(values).any():
            return math.inf
        return float(values.mean() / limit) if len(values) else 0.0
    is_within = within(requests, goal.limits_s)
    if goal.is_percentile and "tpot_s" in goal.limits_s:
        is_within = is_within[~is_within | ~_is_exempt(requests, "tpot_s")]
    if not len(is_within):
        return 0.0
    return (np.count_nonzero(~is_within) + 1) / (goal.allowed_misses(len(is_within)) + 1)


def missed_goals(requests: Latencies, objectives: Objectives) -> list[Goal]:
    return [goal for goal in objectives.goals() if strain(requests, goal) > 1]


def are_met(requests: Latencies, objectives: Objectives) -> bool:
    return all(strain(requests, goal) <= 1 for goal in objectives.goals())
