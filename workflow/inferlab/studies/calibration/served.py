"""The rows of a log that loaded a server, and of a long log the pieces that stand for it."""

import numpy as np
import pandas as pd

from inferlab.formats.request_logs import ABORTED, IMPOSSIBLE, UNSTREAMED, with_spread_arrivals

LEAST_PIECE, LEAST_PIECES, TURNOVERS_A_PIECE = 600, 6, 10
BUSIEST_SHARE = 0.125  # of the pieces
LENGTHS = ["prompt_tokens", "output_tokens"]


def _has_plausible_lengths(log: pd.DataFrame, usable: pd.Series) -> pd.Series:
    """A row whose latencies cannot be right was served all the same, if its lengths are like the others'."""
    plausible = log["left_out"] == IMPOSSIBLE
    for name in ("arrival_s", *LENGTHS):
        plausible &= log[name].between(log[name][usable].min(), log[name][usable].max())
    # Unless it is the count that is wrong.
    return plausible & ~((log["e2e_s"] > log["ttft_s"]) & (log["ttft_s"] > 0))


def served_requests(log: pd.DataFrame) -> pd.DataFrame:
    """One that `is_context` only adds to the others' load, and its own latencies are not fitted."""
    log = with_spread_arrivals(log)
    usable, is_impossible = log["left_out"].isna(), log["left_out"] == IMPOSSIBLE
    is_partial = log["left_out"].isin([ABORTED, UNSTREAMED]) & (log[LENGTHS] > 0).all(axis=1)
    # To count in the others' batches, a request needs a first token and an end.
    ttft_s = log["ttft_s"].fillna((log["e2e_s"] / 2).clip(upper=log["ttft_s"][usable].median()))
    has_times = usable | (~is_impossible & (log["e2e_s"] > ttft_s))
    served = log.assign(
        ttft_s=ttft_s.where(has_times),
        e2e_s=log["e2e_s"].where(has_times),
        is_context=~usable,
        lane=pd.factorize(log["load"])[0],
    )[(usable | is_partial | _has_plausible_lengths(log, usable)) & log["arrival_s"].notna()]
    return served.astype(dict.fromkeys(LENGTHS, "int64") | {"cached_tokens": "float64"})


def by_replica(served: pd.DataFrame) -> pd.DataFrame:
    return served.assign(lane=served.groupby(["load", "replica"], sort=False).ngroup())


def _with_its_context(lane: pd.DataFrame, start: int, length: int) -> pd.DataFrame:
    own, near = lane.iloc[start : start + length], lane.iloc[max(0, start - length) : start + 2 * length]
    ended_s = near["arrival_s"] + near["e2e_s"]
    met = (ended_s > own["arrival_s"].iloc[0]) & (near["arrival_s"] < ended_s[own.index].quantile(0.98))
    is_own = near.index.isin(own.index)
    return near.assign(is_context=near["is_context"] | ~is_own)[is_own | met]


def pieces_of(served: pd.DataFrame, most: int) -> pd.DataFrame:
    """About that many requests, from all through the log and from its busiest times. Each piece is a lane."""
    if len(served) <= most:
        return served
    lanes = served.groupby("lane")
    span_s = (lanes["arrival_s"].max() - lanes["arrival_s"].min()).sum()
    in_flight = served["e2e_s"].sum() / max(span_s, served["e2e_s"].max())
    length = int(np.clip(TURNOVERS_A_PIECE * in_flight, LEAST_PIECE, most))
    # Counted from each lane's end, so that the latest piece is a whole one.
    pieces = served.groupby(["lane", lanes.cumcount(ascending=False) // length]).agg(
        began_s=("arrival_s", "min"), ended_s=("arrival_s", "max"), busy_s=("e2e_s", "sum")
    )
    pieces = pieces.sort_values("ended_s")
    count = min(len(pieces), max(LEAST_PIECES, most // length))
    crowding = (
        pieces["busy_s"] / (pieces["ended_s"] - pieces["began_s"] + served["e2e_s"].median())
    ).to_numpy()
    places = np.union1d(
        np.linspace(0, len(pieces) - 1, count).round().astype(int),
        np.argsort(-crowding)[: max(1, int(BUSIEST_SHARE * count))],
    )
    chosen, rows = [], lanes.indices
    for place, (lane, from_end) in enumerate(pieces.index[places]):
        stop = len(rows[lane]) - from_end * length
        first, start = max(0, stop - 2 * length), max(0, stop - length)
        near = served.iloc[rows[lane][first : stop + length]]
        chosen.append(_with_its_context(near, start - first, stop - start).assign(lane=place))
    return pd.concat(chosen, ignore_index=True)
