"""The few requests that stand for a trace in a real load."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

SAMPLED_STRETCHES = 20
LEAST_REQUESTS, MOST_REQUESTS = 10, 5000


def requests_of_a_load(peak_per_s: float, seconds: float) -> int:
    return min(MOST_REQUESTS, max(LEAST_REQUESTS, int(0.8 * peak_per_s * seconds)))


def _at_places(trace: pd.DataFrame, places: NDArray[np.int64]) -> pd.DataFrame:
    """Each request is followed by the gap that followed it, and the last by the mean gap."""
    gaps = np.diff(trace["arrival_s"])
    gaps = np.append(gaps, gaps.mean() if len(gaps) else 0)[places]
    return trace.iloc[places].reset_index(drop=True).assign(arrival_s=np.append(0, np.cumsum(gaps[:-1])))


def short_trace(trace: pd.DataFrame, count: int) -> pd.DataFrame:
    """Stretches from all through a long trace, or a short one repeated. Made-up words share no prefixes."""
    is_served = (trace["prompt_tokens"] > 0) & (trace["output_tokens"] > 0)
    served = trace.loc[is_served, ["arrival_s", "prompt_tokens", "output_tokens"]].assign(cached_tokens=0)
    if len(served) >= 2 * count:
        length = -(-count // SAMPLED_STRETCHES)
        middles = (np.arange(SAMPLED_STRETCHES) + 0.5) * len(served) / SAMPLED_STRETCHES
        starts = (middles - length / 2).astype(np.int64)
        served = _at_places(served, (starts[:, None] + np.arange(length)).ravel())
    return _at_places(served, np.arange(count) % len(served))
