"""Straight lines between points, for a replay's inner loop, where numpy's calls would cost more than the arithmetic."""

import math

import numpy as np
from numpy.typing import ArrayLike


class Line:
    def __init__(self, start: float, end: float, base: float, slope: float) -> None:
        self.start, self.end, self.base, self.slope = start, end, base, slope


class Polyline:
    """Its first and last line go on without end."""

    def __init__(self, sizes: ArrayLike, times: ArrayLike) -> None:
        points, values = np.asarray(sizes, float), np.asarray(times, float)
        is_bend = np.r_[True, np.diff(np.diff(values) / np.diff(points)) != 0, True]
        points, values = points[is_bend], values[is_bend]
        slopes = np.diff(values) / np.diff(points)
        knots = [-math.inf, *points[1:-1].tolist(), math.inf]
        bases = (values[:-1] - slopes * points[:-1]).tolist()
        self._lines = list(map(Line, knots[:-1], knots[1:], bases, slopes.tolist()))
        self._last = self._before = self._lines[0]
        """Most steps are much like the last, or like the last before a prefill."""

    def at(self, size: float) -> float:
        line = self._last
        if not line.start <= size < line.end:
            line, self._before = self._before, line
            if not line.start <= size < line.end:
                line = self._line_at(size)
            self._last = line
        return line.base + line.slope * size

    def _line_at(self, size: float) -> Line:
        low, high = 0, len(self._lines) - 1
        while low < high:
            middle = (low + high) // 2
            if size < self._lines[middle].end:
                high = middle
            else:
                low = middle + 1
        return self._lines[low]
