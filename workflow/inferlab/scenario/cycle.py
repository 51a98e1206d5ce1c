"""Parts of a day's traffic, and what is made from them."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from inferlab.scenario.shape import Shape, work_of
from inferlab.serving.arrays import Floats
from inferlab.serving.load import Load

QUARTER_S, KEPT_S, LEAST_REQUESTS = 900, 120, 200


def shares_of_the_peak(load: Load) -> Floats:
    """The work of each quarter of an hour, over that of the busiest."""
    quarters = max(1, round(load.arrival_s[-1] / QUARTER_S))
    work = np.histogram(load.arrival_s, quarters, (0, load.arrival_s[-1]), weights=work_of(load))[0]
    return np.asarray(work / work.max())


def quarter_from(load: Load, start_s: float) -> Load:
    """Or as much longer as gives it enough requests."""
    first, end = np.searchsorted(load.arrival_s, [start_s, start_s + QUARTER_S])
    end = min(max(end, first + LEAST_REQUESTS), len(load))
    part = load.take(np.arange(max(0, min(first, end - LEAST_REQUESTS)), end))
    return replace(part, arrival_s=part.arrival_s - part.arrival_s[0])


def shortened(load: Load, times: int) -> Load:
    """Every so many pieces of two minutes, end to end. It has all the rates, which change that much faster."""
    pieces, within_s = np.divmod(load.arrival_s, KEPT_S)
    rows = np.flatnonzero(pieces % times == 0)
    return replace(load.take(rows), arrival_s=pieces[rows] // times * KEPT_S + within_s[rows])


def doubled(steady: Load, after_s: float, end_s: float) -> Load | None:
    """That traffic over and over, and from one moment on twice as much. None for requests of one instant."""
    if math.isnan(steady.rate_per_s()):
        return None
    shape = Shape(steady)
    every = pd.concat([shape.between(0, after_s, 1), shape.between(after_s, end_s, 2)])
    load = steady.take(every["row"].to_numpy(), every["copy"].to_numpy())
    arrival_s = np.maximum.accumulate(every["arrival_s"].to_numpy())
    return replace(load, arrival_s=arrival_s, counted=arrival_s >= after_s)
