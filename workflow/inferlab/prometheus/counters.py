"""What one replica's counters and gauges did in each step of a grid, through resets and gaps."""

import numpy as np

from inferlab.prometheus.grid import usual_gap_s
from inferlab.prometheus.names import Names
from inferlab.prometheus.replicas import Replica
from inferlab.prometheus.series import Series
from inferlab.serving.arrays import Flags, Floats, Ints

# Of the time between scrapes. No round share, so that scrapes which jitter fall on one side of it.
LEEWAY = 0.13


def _last_samples(series: Series, times_s: Floats) -> tuple[Ints, Flags]:
    """The place of the sample that stands for each moment, and whether no scrape is missing there."""
    gap_s = max(usual_gap_s(series), 1e-3)
    places = np.searchsorted(series.times_s, times_s + LEEWAY * gap_s, "right") - 1
    return places, (places >= 0) & (times_s - series.times_s[places] < (1 - LEEWAY / 2) * gap_s)


def rises(series: Series) -> Floats:
    """A counter that falls has begun again from 0."""
    changes = np.diff(series.values)
    return np.where(changes < 0, series.values[1:], changes)


def _increases(series: Series, times_s: Floats, range_start_s: float) -> Floats:
    """NaN outside its life. What was counted during a gap is spread over it."""
    own, step_s = rises(series), times_s[1] - times_s[0]
    at_s, totals = series.times_s, np.append(0, np.cumsum(own))
    # A new server has counted before its first scrape. An old one that is newly scraped has counted far more.
    per_step = own.max(initial=0) * max(1, step_s / (usual_gap_s(series) or step_s))
    if at_s[0] >= range_start_s + step_s and series.values[0] <= max(2 * per_step, 2):
        at_s, totals = np.append(at_s[0] - step_s, at_s), np.append(-series.values[0], totals)
    if usual_gap_s(series) <= (1 + LEEWAY) * step_s:  # between samples, a burst would be split over two steps
        places, is_known = _last_samples(series, times_s)
        times_s = np.where(is_known, series.times_s[places], times_s)
    is_alive = (times_s[1:] > at_s[0]) & (times_s[:-1] < at_s[-1])
    return np.where(is_alive, np.diff(np.interp(times_s, at_s, totals)), np.nan)


def _sum(parts: list[Floats]) -> Floats:
    return np.where(np.isnan(parts).all(axis=0), np.nan, np.nansum(parts, axis=0))


def increases(replica: Replica, copies: list[list[Series]], times_s: Floats, range_start_s: float) -> Floats:
    totals = [
        _sum([replica.share(each) * _increases(each, times_s, range_start_s) for each in parts])
        for parts in copies
    ]
    found = np.full(len(times_s) - 1, np.nan)
    for total in sorted(totals, key=lambda each: np.isnan(each).sum()):
        found = np.where(np.isnan(found), total, found)
    return found


def is_scraped(series: Series, times_s: Floats) -> Flags:
    return _last_samples(series, times_s)[1]


def levels(replica: Replica, names: Names, times_s: Floats) -> Floats:
    """A gauge's last value at each moment. Of a server's GPUs, only the first may report one."""
    found = np.full(len(times_s), np.nan)
    for parts in replica.copies(names):
        # SGLang gives the total without a priority, and then each priority's part of it.
        for each in [part for part in parts if "priority" not in part.labels] or parts:
            places, is_known = _last_samples(each, times_s)
            found = np.fmax(found, np.where(is_known, each.values[places], np.nan))
    return found
