"""Energy counters: NVML for GPUs and RAPL for CPU packages."""

import re
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pynvml

POWERCAP = Path("/sys/class/powercap")
AMD_GPU_DRIVER = Path("/dev/kfd")
NO_NVIDIA_GPU = (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED)
ON_A_SLICE = "the server is on a MIG slice, which has no meter of its own"
SAY_WHICH = "set the server's `gpus` to the UUIDs of those that it uses, or to [] if it runs on the CPU"


class Counter(NamedTuple):
    name: str
    read_j: Callable[[], float]
    wraps_at_j: float = 0
    package: str | None = None
    """Of a die's counter. Before Linux 6.12, all the dies of an AMD package can show one and the same."""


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
                package = name.partition("-die-")[0] if "-die-" in name else None
                counters.append(
                    Counter(f"rapl {name}", read, _microjoules(zone / "max_energy_range_uj"), package)
                )
    except OSError:
        return [], "RAPL is not readable, which usually takes root"
    return counters, "there is no RAPL"


def _handles() -> list[object]:
    return [pynvml.nvmlDeviceGetHandleByIndex(index) for index in range(pynvml.nvmlDeviceGetCount())]


def _is_sliced(handle: object) -> bool:
    try:
        return bool(pynvml.nvmlDeviceGetMigMode(handle)[0] == pynvml.NVML_DEVICE_MIG_ENABLE)
    except pynvml.NVMLError:  # a card that has no MIG
        return False


def _runs(handle: object, pids: Collection[int]) -> bool:
    return any(each.pid in pids for each in pynvml.nvmlDeviceGetComputeRunningProcesses(handle))


def _joules(handle: object) -> float:
    return float(pynvml.nvmlDeviceGetTotalEnergyConsumption(handle) / 1e3)


def _named_counters(uuids: Sequence[str]) -> tuple[list[Counter], str]:
    if any(uuid.upper().startswith("MIG-") for uuid in uuids):
        return [], ON_A_SLICE
    distinct = {uuid.lower(): uuid for uuid in uuids}.values()
    try:
        handles = {uuid: pynvml.nvmlDeviceGetHandleByUUID(uuid) for uuid in distinct}
    except pynvml.NVMLError as error:
        # CUDA gives a slice's UUID without saying that it is one.
        if error.value == pynvml.NVML_ERROR_NOT_FOUND and any(map(_is_sliced, _handles())):
            return [], ON_A_SLICE
        raise
    if any(map(_is_sliced, handles.values())):
        return [], ON_A_SLICE
    for handle in handles.values():
        _joules(handle)
    counters = [Counter(f"nvml {uuid}", partial(_joules, handle)) for uuid, handle in handles.items()]
    return counters, "the server uses no GPU"


def nvml_counters(uuids: Sequence[str] | None, pids: Collection[int] = ()) -> tuple[list[Counter], str]:
    """By UUID, since NVML ignores CUDA_VISIBLE_DEVICES. None stands for the GPUs that run those processes."""
    try:
        pynvml.nvmlInit()
        if uuids is None:
            handles = _handles()
            if handles and all(map(_is_sliced, handles)):
                return [], ON_A_SLICE
            uuids = [pynvml.nvmlDeviceGetUUID(each) for each in handles if pids and _runs(each, pids)]
            if handles and not uuids:  # in a container, NVML may list no process or another namespace's
                return [], f"the server is not known to use this machine's GPUs: {SAY_WHICH}"
        return _named_counters(uuids)
    except pynvml.NVMLError as error:
        return [], f"NVML gives no energy ({error})"


def may_have_gpus() -> bool:
    """An NVML that is there and fails does not show that there are none."""
    try:
        pynvml.nvmlInit()
        return bool(pynvml.nvmlDeviceGetCount()) or AMD_GPU_DRIVER.exists()
    except pynvml.NVMLError as error:
        return error.value not in NO_NVIDIA_GPU or AMD_GPU_DRIVER.exists()
