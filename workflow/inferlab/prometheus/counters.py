"""What one replica's counters and gauges did in each step of a grid, through resets and gaps."""

import numpy as np

from inferlab.prometheus.grid import usual_gap_s
from inferlab.prometheus.names import Names
from inferlab.prometheus.replicas import Replica
from inferlab.prometheus.series import Series
from inferlab.serving.arrays import Flags, Floats

MISSED_SCRAPES = 1.5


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
    """Whether each moment has a sample no older than a missed scrape would leave."""
    reach_s = max(usual_gap_s(series), 1e-3) * MISSED_SCRAPES
    before = np.searchsorted(series.times_s, times_s + 1e-3, "right") - 1
    after_s = np.append(series.times_s, np.inf)[before + 1]
    since_s = times_s - series.times_s[before]
    return np.asarray((before >= 0) & ((since_s < reach_s / 2) | (after_s - times_s + since_s <= reach_s)))


def levels(replica: Replica, names: Names, times_s: Floats) -> Floats:
    """A gauge's last value at each moment. Of a server's GPUs, only the first may report one."""
    found = np.full(len(times_s), np.nan)
    for parts in replica.copies(names):
        # SGLang gives the total without a priority, and then each priority's part of it.
        for each in [part for part in parts if "priority" not in part.labels] or parts:
            before = np.searchsorted(each.times_s, times_s + 1e-3, "right") - 1
            found = np.fmax(found, np.where(is_scraped(each, times_s), each.values[before], np.nan))
    return found
