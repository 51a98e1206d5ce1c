"""Timing many points on a machine that may be busy with something else."""

import random
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from inferlab.hardware.device import Device, is_out_of_memory
from inferlab.hardware.timers import Timer, Work, make_probe
from inferlab.records.journal import Journal, progress
from inferlab.records.tables import Row
from inferlab.studies.profile.settings import Timing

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


class Sweep:
    def __init__(self, device: Device, timer: Timer, timing: Timing, journal: Journal) -> None:
        self._device, self._timer, self._timing, self._journal = device, timer, timing, journal
        self._probe = make_probe(device)
        self._probes_ms: list[float] = []
        self._numbered = 0

    def fits(self, needs_bytes: float) -> bool:
        # Linux kills a process that touches too much memory, so there is no error to catch.
        cap = np.inf if self._timing.memory_gib is None else self._timing.memory_gib * 2**30
        return bool(needs_bytes <= min(0.85 * self._device.free_bytes(), cap))

    def run(self, points: Sequence[Point], label: str | None) -> list[Row]:
        """Every sample of every point, the disturbed ones included. No label means no progress bar."""
        numbered = dict(enumerate(points, self._numbered))
        self._numbered += len(points)
        rng, due = random.Random(self._numbered), list[tuple[int, int]]()
        for visit in range(self._timing.passes):
            due += [(number, visit) for number in rng.sample(list(numbered), len(points))]
        rows: list[Row] = []
        for attempt in range(1 + self._timing.retimes):
            probes = {}
            title = f"{label}, again" if attempt else label
            for number, visit in progress(due, title) if title and due else due:
                point = numbered[number]
                cell = {"point": number, "visit": visit, "attempt": attempt}
                samples = self._journal.once([cell, point.columns], partial(self._visit, point))
                rows += [point.columns | cell | sample for sample in samples]
                self._probes_ms.append(samples[0]["probe_ms"])
                probes[number, visit] = samples[0]["probe_ms"] if samples[0]["reason"] is None else 0
            limit = self._probe_limit_ms()
            due = [cell for cell in due if probes[cell] > limit]
        conditions = {"method": self._timer.method, "precision": self._device.precision}
        return [row | conditions | {"disturbed": row["probe_ms"] > limit} for row in rows]

    def _probe_limit_ms(self) -> float:
        # The lower quartile is still the quiet machine's time when most of the sweep was disturbed.
        return self._timing.disturbed_ratio * float(np.quantile(self._probes_ms or [0], 0.25))

    @torch.inference_mode()
    def _visit(self, point: Point) -> list[Row]:
        try:
            if not self.fits(point.needs_bytes):
                raise MemoryError
            work, columns, calls = point.prepare()
            work()
            before, began = self._probe(), time.perf_counter()
            times = [self._timer.milliseconds(work) / calls]
            while len(times) < self._timing.samples and time.perf_counter() - began < self._timing.visit_s:
                times.append(self._timer.milliseconds(work) / calls)
        except (RuntimeError, MemoryError, OSError) as error:
            if not is_out_of_memory(error):
                raise
            return [{"sample": 0, "time_ms": None, "reason": OUT_OF_MEMORY, "probe_ms": self._probe()}]
        shared = columns | {"reason": None, "probe_ms": max(before, self._probe())}
        return [shared | {"sample": sample, "time_ms": ms} for sample, ms in enumerate(times)]
