"""A kernel's time against one size, and where it came from."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]


class Timed(NamedTuple):
    """Times at the sizes that were asked for."""

    ms: Array
    estimate: str | None = None
    """How they were made, if not by interpolation inside a table."""


def rising(times: ArrayLike) -> Array:
    """The nearest times, in relative terms, that never fall. Each was measured once, so some are noise."""
    # Isotonic regression by pooling adjacent violators. Importing scipy's takes longer than building a pricer.
    means: list[float] = []
    counts: list[int] = []
    for mean in np.log(np.asarray(times, dtype=float)).tolist():
        count = 1
        while means and means[-1] > mean:
            pooled = counts.pop()
            count += pooled
            mean += (means.pop() - mean) * pooled / count
        means.append(mean)
        counts.append(count)
    fitted: Array = np.exp(np.array(means).repeat(counts))
    return fitted


def extended(sizes: ArrayLike, timed_sizes: ArrayLike, times: ArrayLike) -> Array:
    """Straight lines between the timed sizes, and past the largest the slope of their upper half."""
    sizes, timed_sizes, times = (np.asarray(each, dtype=float) for each in (sizes, timed_sizes, times))
    largest, last = timed_sizes[-1], times[-1]
    slope = (last - np.interp(largest / 2, timed_sizes, times)) / (largest / 2)
    slope = np.clip(slope, 0, last / largest)
    result: Array = np.interp(sizes, timed_sizes, times) + slope * np.maximum(sizes - largest, 0)
    return result


def neighbours(value: float, timed: ArrayLike) -> list[tuple[int, float]]:
    """The timed values around it, each with its weight on a logarithmic scale. Outside them, the nearest."""
    values = np.unique(np.asarray(timed))
    place = float(np.interp(np.log(value), np.log(values), np.arange(len(values))))
    below, share = int(place), place % 1
    return [
        (int(values[below + step]), weight) for step, weight in ((0, 1 - share), (1, share)) if weight > 1e-9
    ]
