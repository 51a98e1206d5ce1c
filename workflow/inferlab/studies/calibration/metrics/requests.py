"""Requests that could have given a window's counts and histograms. Prompt and answer lengths are independent."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import ndimage, special

from inferlab.records.tables import Row
from inferlab.serving.arrays import Floats, Ints
from inferlab.studies.calibration.metrics.windows import Windows

LENGTHS = ("prompt", "output")
FARTHEST_Z, NEIGHBOURS = 4.0, 9
# The first bucket and the last have only one edge.
BELOW_FIRST, ABOVE_LAST = 0.25, 1.6
USUAL_SPREAD = 0.6  # of the logarithm, where there is no histogram


def arrivals_s(counts: Floats, step_s: float, burstiness: float, random: np.random.Generator) -> Floats:
    """So many in each step. `burstiness` is the variance of a long time's count over its mean.

    It is 1 for Poisson's arrivals. Below that they are more regular, and above it several come at once.
    """
    whole = np.diff(np.floor(np.cumsum(counts) + random.random()), prepend=0).astype(np.int64)
    steps = np.repeat(np.arange(len(whole)), whole)
    gaps = random.gamma(1 / min(1, burstiness), size=len(steps)) + 1e-9
    if burstiness > 1:
        # A step with more requests than its neighbours had larger bursts, as well as more of them.
        usual = ndimage.uniform_filter1d(whole.astype(float), NEIGHBOURS).clip(0)[steps]
        begins_burst = random.random(len(steps)) < 2 / (1 + burstiness) * np.sqrt(usual / whole[steps])
        gaps *= begins_burst | (np.diff(steps, prepend=-1) > 0)
    # The gaps go round a circle, which is cut open anywhere.
    turns = np.cumsum(gaps / np.bincount(steps, gaps, len(whole))[steps])
    return np.sort(steps + (turns + random.random(len(whole))[steps]) % 1) * step_s


def _lengths(count: int, mean: float, counts: Floats, edges: Floats, random: np.random.Generator) -> Ints:
    """Log-normal within each bucket, and then scaled to the exact mean."""
    z = special.ndtri((random.permutation(count) + random.uniform(0.01, 0.99, count)) / count)
    if counts.sum():
        shares = np.append(0, np.cumsum(counts)) / counts.sum()
        ends = np.log([BELOW_FIRST * edges[0], *edges, ABOVE_LAST * edges[-1]])
        ends_z = special.ndtri(shares.clip(0, 1)).clip(-FARTHEST_Z, FARTHEST_Z)
        drawn = np.exp(np.interp(z.clip(0.01 - FARTHEST_Z, FARTHEST_Z - 0.01), ends_z, ends))
    else:
        drawn = np.exp(USUAL_SPREAD * z)
    return np.asarray(np.floor(drawn * mean / drawn.mean() + random.random(count)).clip(1), np.int64)


def mean_length(name: str, window: Row, windows: Windows) -> float:
    """Of the prompts or the outputs that finished in the window, or else in the whole range."""
    own = np.nan_to_num(window[f"mean_{name}_tokens"]) if window["finished"] >= 1 else 0
    return float(own or windows.whole[f"mean_{name}_tokens"])


def lengths_of(
    count: int, window: Row, windows: Windows, random: np.random.Generator, scales: Sequence[float] = (1, 1)
) -> dict[str, Ints]:
    """As columns of a trace. They are those of the whole range if no request finished in that window."""
    own = window if window["finished"] >= 1 else windows.whole
    lengths = {}
    for name, scale in zip(LENGTHS, scales, strict=True):
        counts = own[f"{name}_counts"] if own[f"{name}_counts"].any() else windows.whole[f"{name}_counts"]
        mean = scale * mean_length(name, window, windows)
        lengths[f"{name}_tokens"] = _lengths(count, mean, counts, windows.edges(name), random)
    cached = np.minimum((own["hit_share"] * lengths["prompt_tokens"]).round(), lengths["prompt_tokens"] - 1)
    return lengths | {"cached_tokens": cached.astype(np.int64)}


def end_to_end(parts: Sequence[Mapping[str, NDArray[Any]]]) -> pd.DataFrame:
    return pd.DataFrame({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
