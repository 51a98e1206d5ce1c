"""A history cut into windows, each long enough for its means to say something."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from inferlab.prometheus.history import History
from inferlab.prometheus.names import HISTOGRAMS
from inferlab.records.tables import Row, records
from inferlab.serving.arrays import Floats
from inferlab.studies.calibration.metrics.steps import SUMS, steps_of, with_means

# A window lasts so many times a request's time in the server, and has so many requests of a replica.
LIFETIMES, LEAST_LIFETIMES, REQUESTS = 8, 2, 150
WANTED_WINDOWS = 18


@dataclass(frozen=True)
class Windows:
    """Its frames have the counts of each histogram too, as arrays in the columns `NAME_counts`."""

    history: History

    @property
    def step_s(self) -> float:
        return float(self.history.scraped["step_s"])

    def edges(self, histogram: str) -> Floats:
        return np.asarray(self.history.scraped[f"{histogram}_edges"], float)

    @cached_property
    def steps(self) -> pd.DataFrame:
        return steps_of(self.history)

    @cached_property
    def lifetime_s(self) -> float:
        """Without any queue, which may grow for as long as an overload lasts."""
        sums = self.steps[SUMS].sum()
        first_s = (self.steps["ttft_sum_s"] / self.steps["ttft_count"]).median()
        return float(sums["itl_sum_s"] / sums["finished"] + first_s)

    @cached_property
    def width(self) -> int:
        """In steps."""
        working = self.steps[self.steps["output_tokens"] > 0]
        wanted = max(
            LIFETIMES * self.lifetime_s / self.step_s, REQUESTS * len(working) / working["finished"].sum()
        )
        room = working["step"].nunique() / WANTED_WINDOWS
        stride = int(self.history.scraped["stride"])
        least = math.ceil(LEAST_LIFETIMES * self.lifetime_s / self.step_s / stride)
        return stride * max(1, least, round(min(wanted, room) / stride))

    @cached_property
    def _counts(self) -> dict[str, Floats]:
        rows = self.history.histograms
        return {name: np.array(rows[f"{name}_counts"].tolist()).reshape(len(rows), -1) for name in HISTOGRAMS}

    def _summed(self, keys: list[str]) -> pd.DataFrame:
        by_window = self.steps.assign(window=self.steps["step"] // self.width).groupby(keys, observed=True)
        sums = (
            by_window[SUMS]
            .sum(min_count=1)
            .assign(
                duration_s=self.step_s * by_window["step"].nunique(),
                replica_steps=by_window.size(),
                is_whole=by_window["is_whole"].sum() == self.width,
                waiting=by_window["waiting"].mean(),
                kv_usage=by_window["kv_usage"].mean(),
            )
        )
        rows = self.history.histograms.assign(window=self.history.histograms["step"] // self.width)
        places = sums.index.get_indexer(rows.set_index(keys).index)
        for name, counts in self._counts.items():
            summed = np.zeros((len(sums), counts.shape[1]))
            np.add.at(summed, places[places >= 0], counts[places >= 0])
            sums[f"{name}_counts"] = list(summed)
        return with_means(sums).reset_index()

    @cached_property
    def of_replicas(self) -> pd.DataFrame:
        return self._summed(["replica", "window"])

    @cached_property
    def of_fleet(self) -> pd.DataFrame:
        return self._summed(["window"])

    @cached_property
    def whole(self) -> Row:
        """The sums and means of the whole range."""
        sums = self.of_fleet[[*SUMS, "duration_s"]].sum(min_count=1)
        counts = {f"{name}_counts": own.sum(axis=0) for name, own in self._counts.items()}
        return records(with_means(sums.to_frame().T))[0] | counts

    def replicas_by_step(self) -> pd.Series:
        return self.steps.groupby("step").size()
