"""Energy counters: NVML for GPUs and RAPL for CPU packages."""

import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import pynvml

POWERCAP = Path("/sys/class/powercap")
POLL_S = 1
SHORTEST_WINDOW_S = 2.0  # NVML's counter moves in steps


class Counter(NamedTuple):
    name: str
    read_j: Callable[[], float]
    wraps_at_j: float = 0


@dataclass
class Reading:
    joules: float | None = None
    seconds: float = 0
    reason: str | None = None


def _microjoules(path: Path) -> float:
    return int(path.read_text()) / 1e6


def rapl_counters(root: Path = POWERCAP) -> tuple[list[Counter], str]:
    """Packages and their memory. Core and uncore are inside a package, and psys is around it."""
    counters = []
    try:
        for zone in sorted(root.glob("intel-rapl:*")):
            if re.fullmatch(r"package-.*|dram", name := (zone / "name").read_text().strip()):
                read = partial(_microjoules, zone / "energy_uj")
                read()
                counters.append(Counter(f"rapl {name}", read, _microjoules(zone / "max_energy_range_uj")))
    except OSError:
        return [], "RAPL is not readable, which usually takes root"
    return counters, "there is no RAPL"


def nvml_counters(uuids: Sequence[str] | None) -> tuple[list[Counter], str]:
    """By UUID, since NVML ignores CUDA_VISIBLE_DEVICES. None stands for the machine's only GPU."""

    def joules(handle: object) -> float:
        return float(pynvml.nvmlDeviceGetTotalEnergyConsumption(handle) / 1e3)

    try:
        pynvml.nvmlInit()
        if uuids is None:
            if (count := pynvml.nvmlDeviceGetCount()) != 1:
                return [], f"there are {count} GPUs, and the server's `gpus` does not say which it uses"
            uuids = [pynvml.nvmlDeviceGetUUID(pynvml.nvmlDeviceGetHandleByIndex(0))]
        counters = [
            Counter(f"nvml {each}", partial(joules, pynvml.nvmlDeviceGetHandleByUUID(each))) for each in uuids
        ]
        for counter in counters:
            counter.read_j()
    except pynvml.NVMLError as error:
        return [], f"NVML gives no energy ({error})"
    return counters, "the server uses no GPU"


def _has_gpus() -> bool:
    try:
        return bool(pynvml.nvmlDeviceGetCount())
    except pynvml.NVMLError:
        return False


@dataclass
class Meter:
    counters: Sequence[Counter] = ()
    reason: str | None = None
    """Why there are none."""

    @classmethod
    def find(cls, gpus: Sequence[str] | None) -> "Meter":
        (gpu, no_gpu), (cpu, no_cpu) = nvml_counters(gpus), rapl_counters()
        if not gpu and (gpus or (gpus is None and _has_gpus())):  # the CPU's share would look like the answer
            return cls(reason=no_gpu)
        return cls(gpu + cpu, None if gpu or cpu else f"{no_gpu}, and {no_cpu}")

    @property
    def name(self) -> str | None:
        return ", ".join(counter.name for counter in self.counters) or None

    @contextmanager
    def window(self) -> Iterator[Reading]:
        """The reading is filled in on leaving. Counters are polled, since RAPL's wrap within minutes."""
        reading, done, start = Reading(reason=self.reason), threading.Event(), time.perf_counter()
        polls: list[list[float]] = []

        def poll() -> None:
            try:
                polls.append([counter.read_j() for counter in self.counters])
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
            reading.joules = sum(
                after - before + (counter.wraps_at_j if after < before else 0)
                for earlier, later in pairwise(polls)
                for counter, before, after in zip(self.counters, earlier, later, strict=True)
            )
            if reading.joules <= 0:
                reading.joules, reading.reason = None, "the meter did not move"

    def idle_w(self, seconds: float = 4) -> float | None:
        """To be read before any load: hardware stays busy for a while after one."""
        with self.window() as reading:
            time.sleep(seconds if self.counters else 0)
        return None if reading.joules is None else reading.joules / reading.seconds
