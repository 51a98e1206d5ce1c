"""The moments at which metrics are kept: as many as the scrapes give, within a number of samples."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from inferlab.prometheus.series import Series
from inferlab.serving.arrays import Floats

# The usual scrape intervals divide these, so that each step holds as many scrapes as the next.
STEPS_S = (1, 5, 30, 60, 120, 300, 600, 1800, 3600)
MOST_STEPS = 10_999
# Of one metric, over all replicas. The histograms have five times as many series as all other metrics.
MOST_SAMPLES, MOST_HISTOGRAMS = 520_000, 40_000
MOST_HISTOGRAM_STEPS = 1000
LONGEST_SCRAPE_S, LEAST_CHANGES = 300, 8


class Grid(NamedTuple):
    start_s: float
    step_s: float
    steps: int
    stride: int = 1
    """The steps from one histogram to the next."""

    @property
    def end_s(self) -> float:
        return self.start_s + self.steps * self.step_s

    def times_s(self) -> Floats:
        return self.start_s + self.step_s * np.arange(self.steps + 1.0)

    def of_histograms(self) -> "Grid":
        return Grid(self.start_s, self.step_s * self.stride, self.steps // self.stride)


def usual_gap_s(series: Series) -> float:
    return float(np.median(np.diff(series.times_s))) if len(series.times_s) > 1 else 0.0


def extent_s(probes: Sequence[Series]) -> tuple[float, float]:
    return min(each.times_s[0] for each in probes), max(each.times_s[-1] for each in probes)


def affordable_step_s(probes: Sequence[Series], span_s: float) -> int:
    scraped_s = sum(each.times_s[-1] - each.times_s[0] for each in probes)
    least_s = max(span_s / MOST_STEPS, scraped_s / MOST_SAMPLES)
    return next((step for step in STEPS_S if step >= least_s), STEPS_S[-1] * math.ceil(least_s / STEPS_S[-1]))


def scrape_s(probes: Sequence[Series]) -> float:
    """A query repeats the last scrape until the next, so a counter's changes show how often it is scraped."""
    sampled_s = float(np.median([usual_gap_s(each) for each in probes]))
    gaps_s = np.concatenate([np.diff(each.times_s[1:][np.diff(each.values) != 0]) for each in probes])
    gaps_s = gaps_s[gaps_s <= LONGEST_SCRAPE_S]
    return max(sampled_s, float(np.quantile(gaps_s, 0.2)) if len(gaps_s) >= LEAST_CHANGES else 0.0)


def grid_of(probes: Sequence[Series]) -> Grid:
    start_s, end_s = extent_s(probes)
    scraped_s = max(1, round(scrape_s(probes)))
    step_s = scraped_s * math.ceil(affordable_step_s(probes, end_s - start_s) / scraped_s)
    steps = int((end_s - start_s) / step_s + 0.01)
    samples = sum(each.times_s[-1] - each.times_s[0] for each in probes) / step_s
    stride = math.ceil(max(1, steps / MOST_HISTOGRAM_STEPS, samples / MOST_HISTOGRAMS))
    return Grid(float(start_s), step_s, steps, stride)
