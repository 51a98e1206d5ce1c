"""The same traffic faster, longer or in a sample."""

import math

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from inferlab.errors import InputError

SAMPLED_STRETCHES = 20


def rate_per_s(trace: pd.DataFrame) -> float:
    """NaN for requests that all arrive at one instant."""
    span_s = float(trace["arrival_s"].max() - trace["arrival_s"].min())
    return (len(trace) - 1) / span_s if span_s else math.nan


def at_rate(trace: pd.DataFrame, rate: float) -> pd.DataFrame:
    return trace.assign(arrival_s=trace["arrival_s"] / (rate / rate_per_s(trace)))


def _at_places(trace: pd.DataFrame, places: NDArray[np.int64]) -> pd.DataFrame:
    """Each request is followed by the gap that followed it, and the last by the mean gap."""
    gaps = np.diff(trace["arrival_s"])
    gaps = np.append(gaps, gaps.mean() if len(gaps) else 0)[places]
    return trace.iloc[places].reset_index(drop=True).assign(arrival_s=np.append(0, np.cumsum(gaps[:-1])))


def cycled(trace: pd.DataFrame, start: int, stop: int) -> pd.DataFrame:
    """Those requests of the trace repeated without end in both directions. A repeat has prefixes of its own."""
    rounds, places = np.divmod(np.arange(start, stop), len(trace))
    repeated = _at_places(trace, places)
    # Hashes are chained, so another first one makes the whole prefix another.
    hashes = [
        [hash((turn, int(ids[0]))), *ids[1:]] if turn and ids is not None and len(ids) else ids
        for turn, ids in zip((2 * rounds).tolist(), repeated["prefix_hashes"], strict=True)  # -1 hashes as -2
    ]
    return repeated.assign(prefix_hashes=pd.Series(hashes, dtype=object))


def stand_in(trace: pd.DataFrame, requests: int) -> pd.DataFrame:
    """About that many requests that stand for the trace.

    A long trace gives stretches from all through it, which keep its bursts. A short one is repeated whole.
    """
    if 2 * len(trace) <= requests:
        return cycled(trace, 0, requests // len(trace) * len(trace))
    if len(trace) < 2 * requests:
        return trace
    length = -(-requests // SAMPLED_STRETCHES)
    middles = (np.arange(SAMPLED_STRETCHES) + 0.5) * len(trace) / SAMPLED_STRETCHES
    starts = (middles - length / 2).astype(np.int64)
    return _at_places(trace, (starts[:, None] + np.arange(length)).ravel())


def require_rate(trace: pd.DataFrame, path: str | None) -> None:
    if math.isnan(rate_per_s(trace)):
        raise InputError(
            f"All requests of {path or 'the synthetic trace'} arrive at one instant, so it has no rate to scale. "
            "Give it arrival times, use `synthetic` traffic of these lengths, or replay it in a cell with "
            "`concurrency`."
        )
