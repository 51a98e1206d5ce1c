"""Replicas that are slower than the rest, and the moment at which a whole server's speed changed."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from inferlab.studies.calibration.regression import PLAIN_TERMS, equations_of, regress, work_between_tokens
from inferlab.studies.calibration.served import by_replica
from inferlab.studies.calibration.stretches import on_one_clock, timed
from inferlab.timings.settings import ServerLimits

UNLIKE = np.log(1.1)
MOST_OF_A_REPLICA, MOST_OF_ALL = 2000, 150_000
LATEST_SHARE, LATEST_REQUESTS, LEAST_REQUESTS = 0.25, 40, 10
MOST_BINS, LEAST_IN_BIN, LEAST_BINS, BESIDE = 60, 8, 2, 3
SIGNIFICANT_Z, LEAST_TURNOVERS = 5, 3


def slowdowns_of(served: pd.DataFrame, limits: ServerLimits) -> pd.Series:
    """By replica, its latest steps' time against a typical one's for the same work. 1 for one that is alike.

    A slow replica holds larger batches, so costs that were fitted to all would put its slowness down to those.
    They are therefore fitted to a typical one first.
    """
    each = min(MOST_OF_A_REPLICA, MOST_OF_ALL // served["replica"].nunique())
    requests = timed(on_one_clock(by_replica(served.groupby("replica").tail(each)))).assign(held_out=False)
    work, names = work_between_tokens(requests, limits), requests["replica"]
    took_ms = 1e3 * (requests["e2e_s"] - requests["ttft_s"])
    replicas = requests.groupby("replica")
    latest = np.maximum(LATEST_REQUESTS, LATEST_SHARE * replicas["replica"].transform("size"))
    is_judged = (replicas.cumcount(ascending=False) < latest) & ~requests["is_context"]
    is_judged &= (requests["output_tokens"] > 1) & (took_ms > 0)
    counts = is_judged.groupby(names).sum()
    if len(judged := counts.index[counts >= LEAST_REQUESTS]) < 2:
        return pd.Series(1.0, counts.index)
    paces = requests["tpot_s"][is_judged].groupby(names).median()[judged].sort_values()
    typical = paces.index[[(len(paces) - 1) // 2]]
    for _ in range(3):
        own = requests[names.isin(typical)]
        costs = regress(equations_of(own, limits, is_async=False), PLAIN_TERMS).costs
        errors = np.log((took_ms / np.maximum(work @ costs, 1e-9))[is_judged]).groupby(names).median()[judged]
        errors -= errors.quantile(0.5, interpolation="lower")
        typical = errors.index[errors.abs() <= UNLIKE]
    return pd.Series(np.exp(errors.drop(typical))).reindex(counts.index, fill_value=1.0)


class Change(NamedTuple):
    at_s: float
    """From then on, the log shows today's speed."""
    ratio: float
    """Of the time per output token after it to that before, at the same traffic."""


def _step_in(errors: np.ndarray) -> int | None:
    """The first bin after a change that is sudden, large, and beyond the bins' own scatter."""

    def misfit(place: int) -> float:
        return float(sum(np.abs(part - np.median(part)).sum() for part in np.split(errors, [place])))

    if len(errors) < 2 * LEAST_BINS + 1:
        return None
    place = min(range(LEAST_BINS, len(errors) - LEAST_BINS + 1), key=misfit)
    before, after = np.split(errors, [place])
    shift = np.median(after) - np.median(before)
    # A model that misses the busy hours drifts away from the log slowly.
    jump = np.median(after[:BESIDE]) - np.median(before[-BESIDE:])
    noise = 1.25 * misfit(place) / len(errors) * np.sqrt(1 / len(before) + 1 / len(after))
    return place if abs(shift) > max(UNLIKE, SIGNIFICANT_Z * noise) and jump / shift > 0.6 else None


def last_change(replayed: pd.DataFrame) -> Change | None:
    """`replayed` has requests from all through one load, with their `predicted_tpot_s` under one set of costs."""
    own = replayed.assign(error=np.log(replayed["tpot_s"] / replayed["predicted_tpot_s"]))
    own = own[np.isfinite(own["error"])].sort_values("logged_s")
    count = max(1, min(MOST_BINS, len(own) // LEAST_IN_BIN))
    bins = own.groupby(np.arange(len(own)) * count // len(own)).agg(
        error=("error", "median"), ended_s=("logged_s", "max")
    )
    errors, ended_s, change = bins["error"].to_numpy(), bins["ended_s"].to_numpy(), None
    while place := _step_in(errors):
        # Requests that ran together share their luck, so either side must outlast several of them.
        spans_s = ended_s[place] - ended_s[0], ended_s[-1] - ended_s[place - 1]
        if min(spans_s) < LEAST_TURNOVERS * own["e2e_s"].median():
            break
        ratio = np.exp(np.median(errors[place:]) - np.median(errors[:place]))
        change, errors, ended_s = Change(ended_s[place], float(ratio)), errors[place:], ended_s[place:]
    return change
