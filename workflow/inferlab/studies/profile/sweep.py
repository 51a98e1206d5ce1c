"""Timing many points on a machine that may be busy with something else."""

import math
import random
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np
import pandas as pd
import torch

from inferlab.hardware.device import Device, NoRoomError, is_out_of_memory
from inferlab.hardware.drift import ProfileSpeed, drift_ratio
from inferlab.hardware.timers import Timer, Work, make_drift_probe, make_probe
from inferlab.records.journal import Journal, progress
from inferlab.records.tables import Row

if TYPE_CHECKING:
    from inferlab.studies.profile.settings import Timing

T = TypeVar("T")
OUT_OF_MEMORY = "out of memory"


class Prepared(NamedTuple):
    work: Work
    columns: Row
    calls: int = 1
    """How many times `work` runs the thing that is timed."""


class Point(NamedTuple):
    columns: Row
    prepare: Callable[[], Prepared]
    needs_bytes: float = 0
    timer: Timer | None = None
    """In place of the sweep's."""
    release: Callable[[], None] | None = None
    """Frees what a visit would leave allocated, so that the next point has all the memory."""


class Visits(NamedTuple):
    """`Timing` as plain values, which need no pydantic."""

    passes: int
    samples: int
    visit_s: float
    disturbed_ratio: float
    retimes: int
    memory_gib: float | None = None


class Sweep:
    def __init__(
        self,
        device: Device,
        timer: Timer,
        timing: "Timing | Visits",
        journal: Journal,
        shows_progress: bool = True,
        tracks_drift: bool = False,
        profiled: pd.DataFrame | None = None,
    ) -> None:
        """A sweep that checks a profile is given its `dense_samples` as `profiled`, and repeats the visits that
        ran at another speed."""
        self._device, self._timer, self._timing, self._journal = device, timer, timing, journal
        self._shows_progress = shows_progress
        self._probe = make_probe(device)
        speed = None if profiled is None else ProfileSpeed.of(profiled)
        self._speed = speed if speed and speed.is_known() else None
        self._drift_probe = make_drift_probe(device) if tracks_drift or speed else None
        self._probes_ms: list[float] = []
        self._numbered = 0

    def fits(self, needs_bytes: float) -> bool:
        # Linux kills a process that touches too much memory, so there is no error to catch.
        cap = np.inf if self._timing.memory_gib is None else self._timing.memory_gib * 2**30
        return bool(needs_bytes <= min(0.85 * self._device.free_bytes(), cap))

    def built(self, needs_bytes: float, build: Callable[[], T]) -> T | None:
        """What several points share. None where it does not fit."""
        try:
            return build() if self.fits(needs_bytes) else None
        except (RuntimeError, MemoryError, OSError, NoRoomError) as error:
            if not is_out_of_memory(error):
                raise
            return None

    def run(self, points: Sequence[Point], label: str | None) -> list[Row]:
        """Every sample of every point, the disturbed ones included. No label means no progress bar."""
        numbered = dict(enumerate(points, self._numbered))
        self._numbered += len(points)
        rng, due = random.Random(self._numbered), list[tuple[int, int]]()
        for visit in range(self._timing.passes):
            due += [(number, visit) for number in rng.sample(list(numbered), len(points))]
        rows: list[Row] = []
        for attempt in range(1 + self._timing.retimes):
            timed: dict[tuple[int, int], Row] = {}
            title = f"{label}, again" if attempt else label
            for number, visit in progress(due, title) if title and due and self._shows_progress else due:
                point = numbered[number]
                cell = {"point": number, "visit": visit, "attempt": attempt}
                samples = self._journal.once([cell, point.columns], partial(self._visit, point))
                method = {"method": (point.timer or self._timer).method}
                rows += [point.columns | cell | method | sample for sample in samples]
                self._probes_ms.append(samples[0]["probe_ms"])
                if samples[0]["reason"] is None:
                    timed[number, visit] = samples[0]
            limit = self._probe_limit_ms()
            if attempt < self._timing.retimes:
                drifted = self._drifted(timed)
                due = [cell for cell, row in timed.items() if row["probe_ms"] > limit or cell in drifted]
        conditions = {"precision": self._device.precision}
        return [row | conditions | {"disturbed": row["probe_ms"] > limit} for row in rows]

    def _drifted(self, timed: dict[tuple[int, int], Row]) -> set[tuple[int, int]]:
        """The visits at another speed than the profile's, if the machine comes back to that."""
        if self._speed is None or self._drift_probe is None:
            return set()
        slowdowns = {cell: self._speed.slowdown(row["drift_probe_ms"]) for cell, row in timed.items()}
        drifted = {cell for cell in timed if drift_ratio(slowdowns[cell]) > self._timing.disturbed_ratio}
        if not drifted:
            return set()
        typical = float(np.median([slowdowns[cell] for cell in drifted]))
        return drifted if self._speed.comes_back(self._drift_probe, typical) else set()

    def _probe_limit_ms(self) -> float:
        # The lower quartile is still the quiet machine's time when most of the sweep was disturbed.
        quiet_ms = float(np.quantile(self._probes_ms or [0], 0.25))
        return self._timing.disturbed_ratio * max(quiet_ms, self._speed.probe_ms if self._speed else 0)

    def _visit(self, point: Point) -> list[Row]:
        samples = self.built(point.needs_bytes, partial(self._samples, point))
        if point.release:
            point.release()
        return samples or [{"sample": 0, "time_ms": None, "reason": OUT_OF_MEMORY, "probe_ms": self._probe()}]

    @torch.inference_mode()
    def _samples(self, point: Point) -> list[Row]:
        timer = point.timer or self._timer
        work, columns, calls = point.prepare()
        work = timer.ready(work)
        work()
        before, began = self._probe(), time.perf_counter()
        times = [timer.milliseconds(work) / calls]
        while len(times) < self._timing.samples and time.perf_counter() - began < self._timing.visit_s:
            times.append(timer.milliseconds(work) / calls)
        shared: Row = columns | {"reason": None, "probe_ms": max(before, self._probe())}
        if self._drift_probe:
            shared["drift_probe_ms"] = self._drift_probe()
        if self._speed:
            # Only the product also ran before the visit. It moves about twice as far as a step does.
            disturbance = math.sqrt(shared["probe_ms"] / self._speed.probe_ms)
            shared["drift_ratio"] = max(
                drift_ratio(self._speed.slowdown(shared["drift_probe_ms"])), disturbance
            )
        return [shared | {"sample": sample, "time_ms": ms} for sample, ms in enumerate(times)]
