"""The decodes of a step on a CPU, with no padding read.

A fused call for each sequence spends most of its time setting up. Here only the scores go by sequence, and one
`embedding_bag` adds up the weighted values of them all, at the speed of memory.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from inferlab.engine.kv_store import KVStore
from inferlab.hardware.device import Device


class CpuDecodes:
    @staticmethod
    def runs_on(device: Device) -> bool:
        return not device.is_cuda and device.dtype == torch.float32  # scores in 16 bits would be too coarse

    def __init__(self, store: KVStore, decodes: Sequence[tuple[int, int, int]]) -> None:
        """Each decode is its place in the step, its first row in the store and its number of keys."""
        places, first_rows, counts = np.array(decodes).T
        heads, kv_heads, rows = store.q_heads, store.kv_heads, store.layers.shape[1]
        self.queries = torch.from_numpy(places.copy())
        self._q = torch.empty(len(decodes), heads, store.head_dim)
        self._values = store.memory[:, kv_heads:].flatten(1, 2)

        # A bag for each sequence and query head, of the rows of `_values` that it sees.
        bag_sizes = np.repeat(counts, heads)
        bag_starts = np.cumsum(bag_sizes) - bag_sizes
        bag_rows = (first_rows[:, None] + np.arange(heads) // (heads // kv_heads) * rows).ravel()
        index = np.int32 if heads * rows < 2**31 else np.int64
        self._bag_starts = torch.from_numpy(bag_starts.astype(index))
        offsets = np.repeat((bag_rows - bag_starts).astype(index), bag_sizes)
        self._seen = torch.from_numpy(np.arange(len(offsets), dtype=index) + offsets)
        self._weights = torch.empty(len(self._seen))

        keys = store.memory[:, :kv_heads].mT
        self._products = [
            (q, keys[..., first : first + count].unbind(), weights.view(kv_heads, -1, count))
            for q, weights, (_, first, count) in zip(
                self._q.unflatten(1, (kv_heads, -1)).unbind(),
                self._weights.split((heads * counts).tolist()),
                decodes,
                strict=True,
            )
        ]

    def __call__(self, layer: int, q: Tensor, scale: float) -> Tensor:
        """q [decodes, H, D]."""
        torch.mul(q, scale, out=self._q)
        for own_q, keys, weights in self._products:
            torch.bmm(own_q, keys[layer], out=weights)
        for _, _, weights in self._products:
            torch.softmax(weights, -1, out=weights)
        sums = torch.nn.functional.embedding_bag(
            self._seen, self._values[layer], self._bag_starts, mode="sum", per_sample_weights=self._weights
        )
        return sums.view(q.shape)
