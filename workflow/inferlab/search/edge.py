"""The one search: for the edge of an axis, such as the rate, the replicas or the users."""

import math
from collections.abc import Callable
from functools import cache

RATE_STEP = 1.0025


def edge(holds: Callable[[int], bool], guess: int, least: int, most: int, stride: int = 1) -> int | None:
    """A place that holds where the next does not, or `most`. It goes from the guess in ever longer strides."""
    if most < least:
        return None
    low = high = max(least, min(guess, most))
    if holds(low):
        while low < most and holds(high := min(low + stride, most)):
            low, stride = high, 2 * stride
    else:
        while high > least and not holds(low := max(high - stride, least)):
            high, stride = low, 2 * stride
        if high == least:
            return None
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low


def fewest(holds: Callable[[int], bool], guess: int, most: int) -> int | None:
    """Of replicas."""
    found = edge(lambda negative: holds(-negative), -guess, -most, -1, stride=max(1, min(guess, most) // 32))
    return found and -found


def as_printed(rate: float) -> float:
    """Rounded down to the report's three digits. Near the edge, rounding up can cost points of attainment."""
    exponent = math.floor(math.log10(rate)) - 2
    return float(f"{math.floor(rate / 10**exponent + 1e-9)}e{exponent}")


def highest_rate(
    holds: Callable[[float], bool], guess: float, least: float, most: float, step: float = RATE_STEP
) -> float | None:
    """Of the rates that can be printed, to within a `step`."""

    def rate_at(place: int) -> float:
        return as_printed(guess * step**place)

    holds = cache(holds)
    lowest, highest = (math.floor(math.log(rate / guess, step)) for rate in (least, most))
    found = edge(lambda place: holds(rate_at(place)), 0, lowest, highest, round(math.log(1.02, step)) or 1)
    return None if found is None else rate_at(found)
