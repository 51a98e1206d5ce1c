"""Whether requests, measured or replayed, meet their objectives."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from inferlab.scenario.objectives import METRICS, Goal, Objectives

WINDOWS_A_LENGTH, LEAST_IN_A_WINDOW = 6, 500
Columns: TypeAlias = Mapping[str, NDArray[Any]]
Latencies: TypeAlias = pd.DataFrame | Columns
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


def each_window(requests: Columns, length_s: float, least: int = LEAST_IN_A_WINDOW) -> Iterator[Columns]:
    """Of that length, or longer where it has few requests. They overlap, so that no bad time is split between two."""
    order = np.argsort(requests["arrival_s"], kind="stable")
    own = {name: requests[name][order] for name in ("arrival_s", "output_tokens", *METRICS)}
    arrival_s = own["arrival_s"]
    last_s = max(arrival_s[0], arrival_s[-1] - length_s)
    starts_s = np.append(np.arange(arrival_s[0], last_s, length_s / WINDOWS_A_LENGTH), last_s)
    firsts, ends = (
        np.searchsorted(arrival_s, starts_s),
        np.searchsorted(arrival_s, starts_s + length_s, "right"),
    )
    ends = np.maximum(ends, firsts + least).clip(max=len(order))
    firsts = np.minimum(firsts, ends - least).clip(0)
    for first, end in dict.fromkeys(zip(firsts, ends, strict=True)):
        yield {name: values[first:end] for name, values in own.items()}


def worst_strain(requests: Columns, objectives: Objectives, window_s: float | None = None) -> float:
    """Over all goals, of all the requests and of each window."""
    parts = [requests, *(each_window(requests, window_s) if window_s else ())]
    return float(max(strain(part, goal) for part in parts for goal in objectives.goals()))


def worst_attainment_pct(
    requests: Columns, objectives: Objectives, window_s: float, least: int = LEAST_IN_A_WINDOW
) -> float:
    limits_s = objectives.request_limits_s()
    return float(min(100 * within(part, limits_s).mean() for part in each_window(requests, window_s, least)))
