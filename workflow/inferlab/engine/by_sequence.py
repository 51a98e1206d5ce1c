"""Attention over a packed step, a sequence at a time: on a CPU, and on a GPU that has no kernel for the whole."""

from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention as sdpa

from inferlab.engine.cpu_decodes import CpuDecodes
from inferlab.engine.kv_store import KVStore
from inferlab.engine.packing import Ranges
from inferlab.engine.scoring import Scoring

# A masked kernel computes every score, so a long chunk goes in tiles that skip their future.
QUERY_TILE = 256


@lru_cache(maxsize=8)
def _mask(keys: int, window: int | None, dtype: torch.dtype, device: torch.device) -> Tensor:
    hidden = torch.full((QUERY_TILE, keys), -torch.inf, dtype=dtype, device=device)
    cached = keys - QUERY_TILE
    if window is None:
        return hidden.triu_(cached + 1)
    return hidden.triu(cached + 1) + hidden.tril_(cached - window)


def tile_mask(store: KVStore, window: int | None) -> Tensor:
    """Aligned to the last key, unlike is_causal, so any tile of any step takes a corner of this one."""
    keys = max(QUERY_TILE, 1 << (store.capacity - 1).bit_length()) if window is None else window + QUERY_TILE
    return _mask(keys, window, store.device.dtype, store.device.torch_device)


class Tile(NamedTuple):
    queries: slice
    keys: tuple[Tensor, ...]  # [1, K, keys, D] for each layer
    values: tuple[Tensor, ...]
    mask: Tensor | None
    """None for a single query, which sees all of its keys."""


def _tile(store: KVStore, queries: slice, rows: slice, window: int | None) -> Tile:
    keys, values = store.layers[:, None, rows].transpose(2, 3).chunk(2, 2)
    count = queries.stop - queries.start
    mask = tile_mask(store, window)[-count:, rows.start - rows.stop :] if count > 1 else None
    return Tile(queries, keys.unbind(), values.unbind(), mask)


def _unfused(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, scoring: Scoring) -> Tensor:
    """Heads that share keys are rows of one product, which copies no keys."""
    (queries, heads, size), kv_heads = q.shape, k.shape[1]
    scores = (q.transpose(0, 1).reshape(kv_heads, -1, size) @ k[0].mT * scoring.scale).view(
        heads, queries, -1
    )
    if scoring.softcap is not None:
        scores = torch.tanh(scores / scoring.softcap) * scoring.softcap
    if mask is not None:
        scores = scores + mask
    if scoring.sinks is not None:
        scores = torch.cat([scores, scoring.sinks.view(-1, 1, 1).expand(-1, queries, 1)], -1)
    weights = scores.softmax(-1, dtype=torch.float32)[..., : k.shape[2]].to(v.dtype)
    return (weights.reshape(kv_heads, -1, k.shape[2]) @ v[0]).view(heads, queries, size).transpose(0, 1)


def _fused(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, scoring: Scoring) -> Tensor:
    (_, heads, size), kv_heads = q.shape, k.shape[1]
    if mask is None:  # heads that share keys act as queries
        return sdpa(q.view(1, kv_heads, -1, size), k, v, scale=scoring.scale).reshape(1, heads, size)
    if q.is_cuda:
        mask = mask.clone()  # the kernel wants it aligned, which a corner is not
    # Each KV head is a batch of its own, since CUDA's kernel for masks knows no heads that share keys.
    grouped = q.transpose(0, 1).unflatten(0, (kv_heads, -1))
    k, v = (each.transpose(0, 1).expand(-1, heads // kv_heads, -1, -1) for each in (k, v))
    if q.is_cuda and len(q) % 32 == 1:
        # For a last block of one query and keys of head stride 0, that kernel would read the mask's first row.
        k = k.contiguous()
    return sdpa(grouped, k, v, mask, scale=scoring.scale).permute(2, 0, 1, 3).flatten(1, 2)


def _pinned(q: Tensor) -> AbstractContextManager[object]:
    # Left to choose, CUDA falls silently to the quadratic math kernel.
    return sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION) if q.is_cuda else nullcontext()


class BySequenceKernel:
    def __init__(self, store: KVStore, ranges: Ranges, scoring: Scoring) -> None:
        starts, first_rows, counts = (each.tolist() for each in ranges[:3])
        lone = [index for index in range(len(counts)) if starts[index + 1] - starts[index] == 1]
        self._decodes: CpuDecodes | None = None
        if len(lone) > 1 and scoring.has_fused_kernel and CpuDecodes.runs_on(store.device):
            self._decodes = CpuDecodes(
                store, [(starts[each], first_rows[each], counts[each]) for each in lone]
            )
        self._tiles: list[Tile] = []
        for start, end, first_row, count in zip(starts, starts[1:], first_rows, counts, strict=False):
            if end - start == 1 and self._decodes:
                continue
            row_of_query = first_row + count - end
            for first in range(start, end, QUERY_TILE):
                last = min(first + QUERY_TILE, end)
                oldest = row_of_query + first + 1 - scoring.window if scoring.window else first_row
                rows = slice(max(first_row, oldest), row_of_query + last)
                self._tiles.append(_tile(store, slice(first, last), rows, scoring.window))

    def __call__(self, layer: int, q: Tensor, scoring: Scoring) -> Tensor:
        if self._decodes and not self._tiles:
            return self._decodes(layer, q, scoring.scale)
        attend = _fused if scoring.has_fused_kernel else _unfused
        with _pinned(q):
            if len(self._tiles) == 1 and not self._decodes:
                _, keys, values, mask = self._tiles[0]
                return attend(q, keys[layer], values[layer], mask, scoring)
            output = q.new_empty(q.shape)
            for queries, keys, values, mask in self._tiles:
                output[queries] = attend(q[queries], keys[layer], values[layer], mask, scoring)
        if self._decodes:
            output[self._decodes.queries] = self._decodes(layer, q[self._decodes.queries], scoring.scale)
        return output
