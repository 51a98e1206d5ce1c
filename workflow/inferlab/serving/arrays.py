"""The arrays of a load: their types, a hash of their values, and ranges of their places."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]


def mixed(values: Ints) -> Ints:
    """SplitMix64, cut to 60 bits. 0 stays 0."""
    bits = values.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray((bits ^ (bits >> np.uint64(31))) >> np.uint64(4)).view(np.int64)


def ranges(starts: Ints, counts: Ints) -> Ints:
    """Each range of that many from its start, one after the other."""
    return np.asarray(np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum()))
