"""From experts' times by tokens and experts touched, to the time that a step of so many tokens can expect."""

import numpy as np
import pandas as pd

from inferlab.architecture.routing import experts_touched
from inferlab.architecture.shape import ModelShape


def at_expected_experts(table: pd.DataFrame, shape: ModelShape) -> pd.Series:
    """Milliseconds by `size`, between the two nearest counts of `experts_touched` that were timed at that size."""
    expected_ms = {}
    for size, rows in table.groupby("size"):
        times = rows.groupby("experts_touched")["median_ms"].median()
        touched = experts_touched(shape.experts, shape.experts_per_token or 1, size)
        expected_ms[size] = np.interp(touched, times.index, times)
    return pd.Series(expected_ms, dtype=float)
