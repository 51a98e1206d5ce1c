"""Requests that could have given a window's counts and histograms. Prompt and answer lengths are independent."""

import numpy as np
import pandas as pd
from scipy import special

from inferlab.serving.arrays import Floats, Ints
from inferlab.studies.calibration.metrics_windows import Windows

FARTHEST_Z = 4.0
# The first bucket and the last have only one edge.
BELOW_FIRST, ABOVE_LAST = 0.25, 1.6
USUAL_SPREAD = 0.6  # of the logarithm, where there is no histogram


def arrivals_s(counts: Floats, step_s: float, burstiness: float, random: np.random.Generator) -> Floats:
    """So many in each step. `burstiness` is the variance of their gaps over the squared mean: 1 for Poisson's."""
    whole = np.diff(np.floor(np.cumsum(counts) + random.random()), prepend=0).astype(np.int64)
    steps = np.repeat(np.arange(len(whole)), whole)
    gaps = random.gamma(1 / burstiness, size=len(steps)) + 1e-9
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


def requests_at(
    times_s: Floats, window: pd.Series, windows: Windows, random: np.random.Generator
) -> pd.DataFrame:
    """With the lengths of that window, or of the whole range if none finished in it."""
    own = window if window["finished"] >= 1 else windows.whole
    lengths = {}
    for name in ("prompt", "output"):
        counts = own[f"{name}_counts"] if own[f"{name}_counts"].any() else windows.whole[f"{name}_counts"]
        mean = np.nan_to_num(own[f"mean_{name}_tokens"]) or windows.whole[f"mean_{name}_tokens"]
        lengths[f"{name}_tokens"] = _lengths(len(times_s), mean, counts, windows.edges(name), random)
    cached = np.minimum((own["hit_share"] * lengths["prompt_tokens"]).round(), lengths["prompt_tokens"] - 1)
    return pd.DataFrame({"arrival_s": times_s, **lengths, "cached_tokens": cached.astype(np.int64)})
