"""Keys and values for a fixed number of sequences, allocated once."""

import math
import mmap

import torch
from torch import Tensor

from inferlab.architecture.shape import ModelShape
from inferlab.hardware.device import Device


class KVStore:
    """A tensor a layer: [slots, key heads then value heads, positions, head_dim].

    Forgetting tokens is lowering a sequence's length: nothing is ever moved or cleared.
    """

    def __init__(self, shape: ModelShape, slots: int, capacity: int, device: Device) -> None:
        self.slots, self.capacity, self.kv_heads = slots, capacity, shape.kv_heads
        self.device = device
        # At least one spare position, where padding rows write; CUDA kernels want multiples of 16.
        self.width = 16 * (capacity // 16 + 1)
        size = (slots, 2 * shape.kv_heads, self.width, shape.head_dim)
        self.layers = [_zeros(size, device) for _ in range(shape.layers)]


def _zeros(size: tuple[int, ...], device: Device) -> Tensor:
    if device.is_cuda:
        return torch.zeros(size, dtype=device.dtype, device=device.torch_device)
    # Anonymous pages cost memory only once written, so room for long sequences is free until used.
    pages = mmap.mmap(-1, math.prod(size) * device.dtype.itemsize, access=mmap.ACCESS_COPY)
    return torch.frombuffer(pages, dtype=device.dtype).view(size)
