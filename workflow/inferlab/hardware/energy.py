"""The energy that a server uses in a window of time, from counters that are known to measure it."""

import threading
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import pynvml

from inferlab.hardware.counters import Counter, may_have_gpus, nvml_counters, rapl_counters

__all__ = ["Counter", "Meter", "Reading", "nvml_counters", "rapl_counters"]

POLL_S = 1
SHORTEST_WINDOW_S = 2.0  # NVML's counter moves in steps
# A GPU holds its clocks for many seconds after its last work, so two readings that agree early prove nothing.
LEAST_IDLE_WINDOWS, MOST_IDLE_WINDOWS, SETTLED = 4, 10, 0.05


@dataclass
class Reading:
    joules: float | None = None
    seconds: float = 0
    reason: str | None = None


class Poll(NamedTuple):
    joules: list[float]
    again: dict[int, float]
    """The dies' counters once more, after all had been read."""


@dataclass
class Meter:
    counters: Sequence[Counter] = ()
    reason: str | None = None
    """Why there are none."""

    @classmethod
    def find(cls, gpus: Sequence[str] | None, pids: Collection[int] = ()) -> "Meter":
        """`pids` are the server's processes, by which its GPUs are found if they are not named."""
        gpu, no_gpu = nvml_counters(gpus, pids)
        cpu, no_cpu = rapl_counters()
        # Without the GPUs' share, the CPU's would look like the answer.
        if not gpu and (gpus or (gpus is None and may_have_gpus())):
            return cls(reason=no_gpu)
        return cls(gpu + cpu, None if gpu or cpu else f"{no_gpu}, and {no_cpu}")

    @property
    def name(self) -> str | None:
        return ", ".join(counter.name for counter in self.counters) or None

    def _poll(self) -> Poll:
        joules = [counter.read_j() for counter in self.counters]
        return Poll(
            joules, {index: each.read_j() for index, each in enumerate(self.counters) if each.package}
        )

    def _is_mirror(self, index: int, polls: list[Poll]) -> bool:
        """Every reading of it lay between two readings of an earlier die's counter, unless that wrapped."""
        package = self.counters[index].package
        earlier = [each for each in range(index) if package and self.counters[each].package == package]
        return any(
            all(
                poll.joules[die] <= poll.joules[index] <= poll.again[die]
                or poll.again[die] < poll.joules[die]
                for poll in polls
            )
            for die in earlier
        )

    def _joules(self, polls: list[Poll]) -> float:
        total = 0.0
        for index, counter in enumerate(self.counters):
            if not self._is_mirror(index, polls):
                for before, after in pairwise(poll.joules[index] for poll in polls):
                    total += after - before + (counter.wraps_at_j if after < before else 0)
        return total

    @contextmanager
    def window(self) -> Iterator[Reading]:
        """The reading is filled in on leaving. Counters are polled, since RAPL's wrap within minutes."""
        reading, done, start = Reading(reason=self.reason), threading.Event(), time.perf_counter()
        polls: list[Poll] = []

        def poll() -> None:
            try:
                polls.append(self._poll())
            except (OSError, pynvml.NVMLError) as error:
                reading.reason = f"the meter failed ({error})"

        def keep_polling() -> None:
            while not done.wait(POLL_S):
                poll()

        poll()
        thread = threading.Thread(target=keep_polling, daemon=True)
        thread.start()
        try:
            yield reading
        finally:
            done.set()
            thread.join()
        poll()
        reading.seconds = time.perf_counter() - start
        if reading.reason is None and reading.seconds < SHORTEST_WINDOW_S:
            reading.reason = f"the run took under {SHORTEST_WINDOW_S:g} s, too short for the meter"
        if reading.reason is None:
            reading.joules = self._joules(polls)
            if reading.joules <= 0:
                reading.joules, reading.reason = None, "the energy counter did not change"

    def idle_w(self, seconds: float = 4) -> float | None:
        """Over windows of that length, once two in a row agree. None if the power never settles."""
        watts: list[float] = []
        while self.counters and len(watts) < MOST_IDLE_WINDOWS:
            with self.window() as reading:
                time.sleep(seconds)
            if reading.joules is None:
                return None
            watts.append(reading.joules / reading.seconds)
            if len(watts) >= LEAST_IDLE_WINDOWS and abs(watts[-1] - watts[-2]) <= SETTLED * watts[-1]:
                return (watts[-1] + watts[-2]) / 2
        return None
