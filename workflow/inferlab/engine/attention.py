"""Causal attention for one step: the new tokens of several sequences, each over its own cache.

T is the step's new tokens, H the query heads, K the KV heads and D the head size.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple, Protocol

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention as sdpa

from inferlab.engine.kv_store import KVStore
from inferlab.hardware.device import Device

# A masked kernel computes every score, so a long chunk goes in tiles that skip their future.
QUERY_TILE = 256


class Span(NamedTuple):
    """`new` tokens that follow `cached` ones in a slot of the store."""

    slot: int
    cached: int
    new: int


class Scoring(NamedTuple):
    """How one layer turns queries and keys into weights."""

    scale: float
    window: int | None = None
    softcap: float | None = None
    sinks: Tensor | None = None  # [H]

    @property
    def has_fused_kernel(self) -> bool:
        return self.softcap is None and self.sinks is None


class Attend(Protocol):
    def __call__(self, layer: int, q: Tensor, kv: Tensor, scoring: Scoring) -> Tensor:
        """Store kv [T, 2K, D], and return the attention of q [T, H, D] as [T, H, D]."""


def has_flash(device: Device) -> bool:
    return device.dtype != torch.float32 and torch.cuda.get_device_capability(device.torch_device)[0] >= 8


def backend_name(device: Device) -> str:
    if not device.is_cuda:
        return "torch_cpu_flash"
    return "torch_flash_prefill+efficient_decode" if has_flash(device) else "torch_efficient"


def _pinned_for_masks(q: Tensor) -> AbstractContextManager[object]:
    # Left to choose, CUDA falls silently to the quadratic math kernel.
    return sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION) if q.is_cuda else nullcontext()


def _repeat_heads(q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    group = q.shape[1] // k.shape[1]
    return (k, v) if group == 1 else (k.repeat_interleave(group, 1), v.repeat_interleave(group, 1))


def _additive_mask(visible: Tensor, dtype: torch.dtype) -> Tensor:
    return torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, -torch.inf)


def _unfused(q: Tensor, k: Tensor, v: Tensor, mask: Tensor, scoring: Scoring) -> Tensor:
    k, v = _repeat_heads(q, k, v)
    scores = q @ k.transpose(-1, -2) * scoring.scale
    if scoring.softcap is not None:
        scores = torch.tanh(scores / scoring.softcap) * scoring.softcap
    scores = scores + mask
    if scoring.sinks is not None:
        scores = torch.cat([scores, scoring.sinks.view(1, -1, 1, 1).expand(*scores.shape[:3], 1)], -1)
    return scores.softmax(-1, dtype=torch.float32)[..., : k.shape[2]].to(v.dtype) @ v


class PaddedDecodes:
    """One token for each of the first slots, in one kernel with no host work: fit for a CUDA graph."""

    def __init__(self, store: KVStore, positions: Tensor, width: int) -> None:
        self._store, self._positions, self._width = store, positions, width
        self._slots = torch.arange(len(positions), device=positions.device)
        self._masks: dict[int | None, Tensor] = {}

    def __call__(self, layer: int, q: Tensor, kv: Tensor, scoring: Scoring) -> Tensor:
        self._store.layers[layer][self._slots, :, self._positions] = kv
        return self.read(layer, q, scoring)

    def read(self, layer: int, q: Tensor, scoring: Scoring) -> Tensor:
        if scoring.window not in self._masks:
            last = self._positions.clamp(max=self._width - 1)  # a padding row must see something
            age = last[:, None] - torch.arange(self._width, device=q.device)
            visible = (age >= 0) & (age < (scoring.window or self._width))
            self._masks[scoring.window] = _additive_mask(visible, q.dtype)[:, None, None]
        k, v = self._store.layers[layer][: len(q), :, : self._width].chunk(2, 1)
        grouped = q.unflatten(1, (self._store.kv_heads, -1))  # heads that share keys act as query rows
        with _pinned_for_masks(q):
            return sdpa(grouped, k, v, self._masks[scoring.window], scale=scoring.scale).flatten(1, 2)


class StepAttention:
    """Everything that the layers of one step share is worked out once, here."""

    def __init__(self, store: KVStore, spans: Sequence[Span], batch_decodes: bool | None = None) -> None:
        self._store = store
        self._masks: dict[tuple[int, int, int | None], Tensor] = {}
        self._spans: list[tuple[int, Span]] = []
        slots: list[int] = []
        positions: list[int] = []
        for span in spans:
            self._spans.append((len(slots), span))
            slots += [span.slot] * span.new
            positions += range(span.cached, span.cached + span.new)
        self._slots, self.positions = self._send([slots, positions])

        # A GPU wants few launches. A CPU would rather not read the padding.
        decodes = [(row, span) for row, span in self._spans if span.new == 1]
        self._padded: PaddedDecodes | None = None
        if len(decodes) > 1 and (store.device.is_cuda if batch_decodes is None else batch_decodes):
            by_slot = {span.slot: (row, span.cached) for row, span in decodes}
            padded = [by_slot.get(slot, (0, 0)) for slot in range(max(by_slot) + 1)]
            self._row_of_slot, last = self._send(list(zip(*padded, strict=True)))
            width = 16 * (max(span.cached for _, span in decodes) // 16 + 1)
            self._padded = PaddedDecodes(store, last, width)

    def _send(self, rows: Sequence[Sequence[int]]) -> Tensor:
        device = self._store.device
        return torch.tensor(rows, pin_memory=device.is_cuda).to(device.torch_device, non_blocking=True)

    def __call__(self, layer: int, q: Tensor, kv: Tensor, scoring: Scoring) -> Tensor:
        cache = self._store.layers[layer]
        cache[self._slots, :, self.positions] = kv
        batched = None
        if self._padded is not None and scoring.has_fused_kernel:
            batched = self._padded.read(layer, q[self._row_of_slot], scoring)
            if len(q) == len(self._spans):
                return batched[self._slots]
        outputs = []
        for row, span in self._spans:
            if span.new > 1 or not scoring.has_fused_kernel:
                outputs += self._chunk(q[row : row + span.new], cache, span, scoring)
            elif batched is not None:
                outputs.append(batched[span.slot : span.slot + 1])
            else:
                outputs.append(self._decode(q, row, cache, span, scoring))
        return outputs[0] if len(outputs) == 1 else torch.cat(outputs)

    def _keys_values(self, cache: Tensor, slot: int, first: int, end: int) -> tuple[Tensor, Tensor]:
        # as_strided is one dispatch where indexing is three, and this runs for each layer and sequence.
        strides, heads = cache.stride(), self._store.kv_heads
        size, start = (1, heads, end - first, strides[2]), slot * strides[0] + first * strides[2]
        return cache.as_strided(size, strides, start), cache.as_strided(
            size, strides, start + heads * strides[1]
        )

    def _decode(self, q: Tensor, row: int, cache: Tensor, span: Span, scoring: Scoring) -> Tensor:
        end = span.cached + 1
        k, v = self._keys_values(cache, span.slot, max(0, end - (scoring.window or end)), end)
        _, heads, size = q.shape
        grouped = q[row].view(1, self._store.kv_heads, -1, size)
        with _pinned_for_masks(q):
            return sdpa(grouped, k, v, scale=scoring.scale).reshape(1, heads, size)

    def _chunk(self, q: Tensor, cache: Tensor, span: Span, scoring: Scoring) -> list[Tensor]:
        q = q.transpose(0, 1)[None]  # [1, H, new, D]
        total = span.cached + span.new
        if q.is_cuda and scoring.has_fused_kernel and total <= (scoring.window or total):
            k, v = self._keys_values(cache, span.slot, 0, total)
            return [self._causal_on_cuda(q, k, v, scoring.scale)[0].transpose(0, 1)]
        outputs = []
        for start in range(0, span.new, QUERY_TILE):
            tile = q[:, :, start : start + QUERY_TILE]
            end = span.cached + start + tile.shape[2]
            first = max(0, span.cached + start + 1 - (scoring.window or end))
            k, v = self._keys_values(cache, span.slot, first, end)
            mask = self._mask(q, min(span.new, QUERY_TILE), total, scoring.window)
            mask = mask[-tile.shape[2] :, first - end :]
            if not scoring.has_fused_kernel:
                output = _unfused(tile, k, v, mask, scoring)
            elif q.is_cuda:
                with _pinned_for_masks(q):
                    output = sdpa(tile, *_repeat_heads(q, k, v), mask.clone(), scale=scoring.scale)
            else:
                output = sdpa(tile, k, v, mask, scale=scoring.scale, enable_gqa=True)
            outputs.append(output[0].transpose(0, 1))
        return outputs

    def _mask(self, q: Tensor, queries: int, keys: int, window: int | None) -> Tensor:
        """Aligned to the last key, unlike is_causal, so any tile's mask is a corner of this one."""
        if (queries, keys, window) not in self._masks:
            positions = torch.arange(keys, device=q.device)
            age = positions[-queries:, None] - positions
            self._masks[queries, keys, window] = _additive_mask(
                (age >= 0) & (age < (window or keys)), q.dtype
            )
        return self._masks[queries, keys, window]

    def _causal_on_cuda(self, q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
        from torch.nn.attention.bias import causal_lower_right  # imports torch._dynamo, which is slow

        mask = causal_lower_right(q.shape[2], k.shape[2])
        if has_flash(self._store.device):
            with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
                return sdpa(q, k, v, mask, scale=scale, enable_gqa=True)
        with _pinned_for_masks(q):
            return sdpa(q, *_repeat_heads(q, k, v), mask, scale=scale)
