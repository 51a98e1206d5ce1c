"""Timing one call, and a fixed probe that tells when the machine is disturbed."""

import math
import statistics
import time
from collections.abc import Callable
from functools import cache
from typing import Protocol

import torch

from inferlab.hardware import capture
from inferlab.hardware.device import Device

Work = Callable[[], object]
CPU_CACHE_BYTES = 64 * 2**20  # more than one core gets on most machines
CORE_CACHE_BYTES = 8 * 2**20
GPU_HEAD_START_BYTES = 2**29  # while the GPU reads them, the host has time to launch a graph


class Timer(Protocol):
    method: str

    def ready(self, work: Work) -> Work:
        """What `milliseconds` is to be given. Making it is never timed."""
        return work

    def milliseconds(self, work: Work) -> float: ...


class WallTimer(Timer):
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


class ColdTimer(WallTimer):
    """For a CPU. Between two calls of an operator a step reads a layer's weights, which pushes the operator's code
    out of the core's own caches. A small one then takes up to twice as long as it does in a loop."""

    def __init__(self, device: Device, between_bytes: int) -> None:
        super().__init__(device)
        self._between = _ballast()[: min(between_bytes, CORE_CACHE_BYTES) // 4]

    def milliseconds(self, work: Work) -> float:
        # The operator before it would have left torch's own dispatch warm.
        self._between.sum().view(1, 1).transpose(0, 1).mul(2).add_(1)
        return super().milliseconds(work)


class EventTimer(Timer):
    """One pair of CUDA events per call, behind a read that empties the L2 cache."""

    method = "cuda_event"

    def __init__(self, device: Device) -> None:
        l2_bytes = torch.cuda.get_device_properties(device.torch_device).L2_cache_size
        # Read, since lines that were written would have to go back to memory while the work is timed.
        self._flush = torch.zeros(max(2 * l2_bytes, GPU_HEAD_START_BYTES) // 4, device=device.torch_device)

    def milliseconds(self, work: Work) -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        self._empty_cache()
        start.record()
        work()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end))

    def _empty_cache(self) -> None:
        self._flush.sum()


class EagerTimer(EventTimer):
    """The host gets no head start, so every wait for a launch counts, as it does in a step with no graph."""

    def _empty_cache(self) -> None:
        super()._empty_cache()
        torch.cuda.synchronize(self._flush.device)


class GraphTimer(EventTimer):
    """The kernels alone, one behind the other, as the engine's graphs run them."""

    method = "cuda_graph"

    def ready(self, work: Work) -> Work:
        return capture.capture(work)


@cache
def _ballast() -> torch.Tensor:
    return torch.ones(CPU_CACHE_BYTES // 4)


def flush_cpu_cache(read_bytes: int = CPU_CACHE_BYTES) -> None:
    _ballast()[: read_bytes // 4].sum()


def operator_timer(device: Device) -> Timer:
    """For work that belongs to no model."""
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


def make_drift_probe(device: Device) -> Callable[[], float]:
    """The geometric mean of the probe and of a read from memory, in milliseconds.

    A step is part arithmetic and part reading. On a shared CPU the product alone moves twice as far as a step does.
    """
    product, timer = make_probe(device), WallTimer(device)
    memory = (
        torch.ones(GPU_HEAD_START_BYTES // 4, device=device.torch_device) if device.is_cuda else _ballast()
    )
    return lambda: math.sqrt(product() * timer.milliseconds(memory.sum))
