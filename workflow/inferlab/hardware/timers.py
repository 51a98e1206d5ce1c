"""Timing one call, and a fixed probe that tells when the machine is disturbed."""

import statistics
import time
from collections.abc import Callable
from functools import cache
from typing import Protocol

import torch

from inferlab.hardware.device import Device

Work = Callable[[], object]
CPU_CACHE_BYTES = 64 * 2**20  # more than one core gets on most machines


class Timer(Protocol):
    method: str

    def milliseconds(self, work: Work) -> float: ...


class WallTimer:
    """What a caller waits for, launches and Python included."""

    method = "wall_clock"

    def __init__(self, device: Device) -> None:
        self._device = device

    def milliseconds(self, work: Work) -> float:
        self._device.synchronize()
        start = time.perf_counter()
        work()
        self._device.synchronize()
        return 1e3 * (time.perf_counter() - start)


class EventTimer:
    """One pair of CUDA events a call, after overwriting the L2 cache."""

    method = "cuda_event"

    def __init__(self, device: Device) -> None:
        l2_bytes = torch.cuda.get_device_properties(device.torch_device).L2_cache_size
        self._flush = torch.empty(2 * l2_bytes, dtype=torch.int8, device=device.torch_device)

    def milliseconds(self, work: Work) -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        self._flush.zero_()
        start.record()
        work()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end))


@cache
def _ballast() -> torch.Tensor:
    return torch.ones(CPU_CACHE_BYTES // 4)


def flush_cpu_cache() -> None:
    _ballast().sum()


def operator_timer(device: Device) -> Timer:
    return EventTimer(device) if device.is_cuda else WallTimer(device)


def make_probe(device: Device) -> Callable[[], float]:
    """A function that times the same small matrix product on every call, in milliseconds."""
    size = 4096 if device.is_cuda else 256
    dtype = device.dtype if device.is_cuda else torch.float32
    matrix = torch.randn(size, size, dtype=dtype, device=device.torch_device)
    product, timer = torch.empty_like(matrix), WallTimer(device)
    return lambda: statistics.median(
        timer.milliseconds(lambda: torch.mm(matrix, matrix, out=product)) for _ in range(3)
    )
