"""Which of a log's replicas still serve, and how their requests are routed."""

from typing import NamedTuple

import numpy as np
import pandas as pd

# A replica has gone once it has missed this many of the requests that its share would have brought it.
MISSED_REQUESTS = 12
JUDGED_A_REPLICA, LEAST_JUDGED, MOST_JUDGED = 100, 3000, 20_000
IN_TURN, FEW_MISSES, LEAST_EXPECTED_MISSES = 0.9, 0.25, 10
# The variance of the replicas' counts over a few rounds, against that of random draws.
ROUNDS, EVEN, CLUMPED = 4, 0.4, 2.0
LEAST_UNEVEN, SIGNIFICANT_Z = 0.1, 3.5


class Routed(NamedTuple):
    routing: str
    weights: pd.Series
    """By the name of each replica that serves at the log's end: its share against a typical one's."""
    is_clumped: bool = False
    """Requests come to a replica in runs, which no router of the simulator does."""


def _serving(names: pd.Series) -> pd.DataFrame:
    """Each one's `first` and `last` place among the requests."""
    places = pd.Series(np.arange(len(names)), names.to_numpy()).groupby(level=0).agg(["min", "max", "size"])
    share = places["size"] / (places["max"] - places["min"] + 1)
    share = share.where(places["size"] >= MISSED_REQUESTS, 1 / len(places))
    return places[(len(names) - 1 - places["max"]) * share < MISSED_REQUESTS]


def _picks_the_idlest(requests: pd.DataFrame, chosen: np.ndarray, count: int) -> bool:
    arrival_s = requests["arrival_s"].to_numpy()
    ended_s = arrival_s + requests["e2e_s"].fillna(requests["e2e_s"].median()).to_numpy()
    loads = np.empty((count, len(chosen)), np.int32)
    for replica in range(count):
        is_own = chosen == replica
        ended = np.searchsorted(np.sort(ended_s[is_own]), arrival_s, side="right")
        loads[replica] = np.cumsum(is_own) - is_own - ended
    is_busier = loads > loads.min(axis=0)
    by_chance = is_busier.mean(axis=0).sum()
    misses = is_busier[chosen, np.arange(len(chosen))].sum()
    return bool(by_chance >= LEAST_EXPECTED_MISSES and misses <= FEW_MISSES * by_chance)


def _dispersion(chosen: np.ndarray, count: int) -> float:
    size = ROUNDS * count
    if (windows := len(chosen) // size) < ROUNDS:
        return 1.0
    cells = np.arange(windows * size) // size * count + chosen[: windows * size]
    counts = np.bincount(cells, minlength=windows * count).reshape(windows, count)
    shares = counts.mean(axis=0) / size
    return float(counts.var(axis=0, ddof=1).sum() / max((size * shares * (1 - shares)).sum(), 1e-9))


def routing_of(served: pd.DataFrame) -> Routed:
    """From the latest requests of the largest load, since the last replica joined or left."""
    served = served[served["load"] == served["load"].mode().iloc[0]]
    serving = _serving(served["replica"])
    even, count = pd.Series(1.0, serving.index), len(serving)
    has_gone = np.flatnonzero(~served["replica"].isin(serving.index))
    stable = served.iloc[max(serving["min"].max(), has_gone.max(initial=-1) + 1) :]
    latest = stable.iloc[-np.clip(JUDGED_A_REPLICA * count, LEAST_JUDGED, MOST_JUDGED) :]
    if count == 1 or len(latest) < ROUNDS**2 * count:
        return Routed("random", even)
    chosen = serving.index.get_indexer(latest["replica"])
    if np.mean(chosen[count:] == chosen[:-count]) >= IN_TURN and len(set(chosen[:count])) > count / 2:
        return Routed("round_robin", even)
    if _picks_the_idlest(latest, chosen, count):
        return Routed("least_loaded", even)
    counts, dispersion = np.bincount(chosen, minlength=count), _dispersion(chosen, count)
    usual = max(float(np.median(counts)), 1)
    is_uneven = np.abs(counts - usual) > max(
        LEAST_UNEVEN * usual, SIGNIFICANT_Z * np.sqrt(dispersion * usual)
    )
    if dispersion < EVEN and not is_uneven.any():
        return Routed("round_robin", even)
    weights = pd.Series(counts / usual, serving.index) if is_uneven.any() else even
    return Routed("random", weights, dispersion > CLUMPED)
