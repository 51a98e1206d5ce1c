"""Keys and values for a fixed number of sequences, allocated once."""

import math
import mmap

import torch

from inferlab.architecture.shape import ModelShape
from inferlab.hardware.device import Device

SPARE_ROWS = 32  # where the tokens that fill a graph write


class KVStore:
    """`layers` is [layers, rows, key heads then value heads, head_dim]. A slot is `capacity` consecutive rows.

    Forgetting tokens is lowering a sequence's length: nothing is ever moved or cleared.
    """

    def __init__(self, shape: ModelShape, slots: int, capacity: int, device: Device) -> None:
        self.slots, self.capacity, self.device = slots, capacity, device
        self.q_heads, self.kv_heads, self.head_dim = shape.q_heads, shape.kv_heads, shape.head_dim
        self.spare_row = slots * capacity
        rows, heads = self.spare_row + SPARE_ROWS, 2 * shape.kv_heads
        if device.is_cuda:
            needs_bytes = store_bytes(shape, slots, capacity, device)
            device.require_room(needs_bytes, f"A KV cache for {slots} sequences of {capacity} tokens")
            size = (shape.layers, rows, heads, shape.head_dim)
            self.memory = torch.zeros(size, dtype=device.dtype, device=device.torch_device)
            self.layers = self.memory
        else:
            # Anonymous pages cost memory only once written, so room for long sequences is free until used.
            size = (shape.layers, heads, rows, shape.head_dim)  # a CPU reads one head's keys in a stream
            pages = mmap.mmap(-1, math.prod(size) * device.dtype.itemsize, access=mmap.ACCESS_COPY)
            self.memory = torch.frombuffer(pages, dtype=device.dtype).view(size)
            self.layers = self.memory.transpose(1, 2)

    def first_rows(self, slot: int, tokens: int) -> torch.Tensor:
        """A view of a sequence's first keys and values, in every layer."""
        return self.layers[:, slot * self.capacity : slot * self.capacity + tokens]


def store_bytes(shape: ModelShape, slots: int, capacity: int, device: Device) -> int:
    return shape.kv_values(slots * capacity + SPARE_ROWS) * device.dtype.itemsize
