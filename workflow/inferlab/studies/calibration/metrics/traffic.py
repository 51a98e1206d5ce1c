"""The fleet's traffic as a trace, and how evenly it arrives and is spread."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from inferlab.prometheus.history import History
from inferlab.records.tables import Row, records
from inferlab.scenario.traffic import MOST_DRAWN
from inferlab.scenario.whole_demand import DAY_S
from inferlab.serving.arrays import Floats
from inferlab.studies.calibration.metrics.requests import (
    LENGTHS,
    arrivals_s,
    end_to_end,
    lengths_of,
    mean_length,
)
from inferlab.studies.calibration.metrics.windows import Windows

MOST_REQUESTS = 1_000_000
LEAST_COUNTED, LEAST_SAMPLES = 5, 20
CLIPPED_AT, CLIPPED_MEAN = (
    0.95,
    0.913,
)  # a quantile, and the mean square of a standard normal that is cut off there
EVEN = 0.4  # of the variance between replicas that random routing gives


class Rebuilt(NamedTuple):
    trace: pd.DataFrame
    first_step: int
    steps: int
    burstiness: float


def dispersion(counts: pd.Series, groups: pd.Series | None = None) -> float:
    """The variance of counts over their mean, less any trend. The few largest are changes of load."""
    own = counts if groups is None else counts.groupby(groups, observed=True)
    before, after = own.shift(1), own.shift(-1)
    level = (before + counts + after) / 3
    squares = ((before - 2 * counts + after) ** 2 / (6 * level))[level >= LEAST_COUNTED]
    if len(squares) < LEAST_SAMPLES:
        return 1.0
    return float(squares.clip(upper=squares.quantile(CLIPPED_AT)).mean() / CLIPPED_MEAN)


def is_spread_evenly(steps: pd.DataFrame) -> bool:
    """Far more evenly than a random choice of replica would."""
    counts = steps[steps["is_whole"]].groupby("step")["arrivals"].agg(["var", "mean"]).dropna()
    counts = counts[counts["mean"] >= LEAST_COUNTED]
    return len(counts) >= LEAST_SAMPLES and bool((counts["var"] / counts["mean"]).mean() < EVEN)


def _busiest(counts: Floats, work: Floats, most: float) -> tuple[int, int]:
    """The first step and the length of the longest stretch around the peak that has few enough requests."""
    arrived, done = np.append(0, np.cumsum(counts)), np.append(0, np.cumsum(work))
    fitting = np.searchsorted(arrived, arrived + most, "right") - 1 - np.arange(len(arrived))
    is_full = arrived + most < arrived[-1]
    length = max(1, int(fitting[is_full].min(initial=len(counts))))
    return int(np.argmax(done[length:] - done[:-length])), length


def _length_scale(name: str, own: Mapping[int, Row], arrived: Mapping[int, int], windows: Windows) -> float:
    """Lengths are known by the window in which a request finished. In a burst, its many arrivals would take those of
    the few short requests that finished first, so the means are scaled to that of all that finished."""
    means = [mean_length(name, window, windows) for window in own.values()]
    finished = np.nan_to_num([window["finished"] for window in own.values()])
    if not finished.sum():
        return 1
    taken = np.average(means, weights=[arrived.get(place, 0) for place in own])
    return float(np.average(means, weights=finished) / taken)


def rebuilt_traffic(windows: Windows, burstiness: float = 1, least_s: float = 0) -> Rebuilt:
    """It lasts `least_s` even if that takes more requests than usual, as far as any replay can hold them."""
    columns = ["arrivals", "prompt_tokens", "output_tokens"]
    sums = windows.steps.groupby("step")[columns].sum()
    sums = sums.reindex(range(sums.index.max() + 1), fill_value=0)
    work = (sums[columns[1:]] / sums[columns[1:]].sum()).sum(axis=1)
    needed = sums["arrivals"].rolling(max(1, round(least_s / windows.step_s)), min_periods=1).sum().max()
    most = min(max(MOST_REQUESTS, needed + 1), MOST_DRAWN) if least_s else MOST_REQUESTS
    first, length = _busiest(sums["arrivals"].to_numpy(), work.to_numpy(), most)
    counts = sums["arrivals"].to_numpy()[first : first + length]
    kept = min(1, most / counts.sum())  # below 1 where even one step has too many
    random = np.random.default_rng(0)
    times_s = arrivals_s(kept * counts, kept * windows.step_s, burstiness, random)
    places = (first + (times_s / (kept * windows.step_s)).astype(int).clip(max=length - 1)) // windows.width
    by_window = {row["window"]: row for row in records(windows.of_fleet)}
    arrived = dict(zip(*np.unique(places, return_counts=True), strict=True))
    spanned = range(first // windows.width, (first + length - 1) // windows.width + 1)
    own = {place: by_window[place] for place in spanned if place in by_window}
    scales = [_length_scale(name, own, arrived, windows) for name in LENGTHS]
    parts = [lengths_of(count, by_window[place], windows, random, scales) for place, count in arrived.items()]
    return Rebuilt(end_to_end(parts).assign(arrival_s=times_s - times_s[0]), first, length, burstiness)


def rebuilt_day(history: History, burstiness: float) -> pd.DataFrame:
    """At least the busiest 24 hours, for an autoscaler."""
    return rebuilt_traffic(Windows(history), burstiness, DAY_S).trace
