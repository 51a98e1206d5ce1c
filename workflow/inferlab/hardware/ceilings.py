"""Workloads that reach the device's memory bandwidth and its matrix throughput."""

from collections.abc import Callable
from typing import NamedTuple

import torch

from inferlab.hardware.device import Device
from inferlab.hardware.timers import Work


class Ceiling(NamedTuple):
    resource: str
    kernel: str
    amount: float  # bytes moved, or floating-point operations
    prepare: Callable[[], Work]


def ceiling_workloads(device: Device) -> list[Ceiling]:
    """Several kernels for each resource, since no one of them is the fastest on every device."""
    size = 2**30 if device.is_cuda else 2**28  # well past any cache
    width = 4096

    def ones(rows: int, columns: int) -> torch.Tensor:
        return torch.ones(rows, columns, device=device.torch_device)

    def read() -> Work:
        return ones(size // 4 // width, width).sum

    def matrix_vector() -> Work:
        matrix, vector = ones(size // 4 // width, width), ones(1, size // 4 // width)
        return lambda: vector @ matrix

    def copy() -> Work:
        source, target = ones(2, size // 8)
        return lambda: target.copy_(source)

    def matmul(side: int) -> Ceiling:
        def prepare() -> Work:
            matrix = torch.randn(side, side, dtype=device.dtype, device=device.torch_device)
            product = torch.empty_like(matrix)
            return lambda: torch.mm(matrix, matrix, out=product)

        return Ceiling("matmul", f"square_{side}", 2.0 * side**3, prepare)

    return [
        *(Ceiling("bandwidth", kernel.__name__, size, kernel) for kernel in (read, matrix_vector, copy)),
        *(matmul(side) for side in ((4096, 8192) if device.is_cuda else (512, 1024))),
    ]
