"""A whole step's attention in one call of torch's variable-length kernel, which is FlashAttention 2."""

import inspect
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from inferlab.engine.kv_store import KVStore
from inferlab.engine.packing import Ranges
from inferlab.engine.scoring import Scoring

UNBOUNDED = -1
Call = Callable[[Tensor, Tensor, Tensor, Ranges, float, tuple[int, int]], Tensor]


def _public(q: Tensor, k: Tensor, v: Tensor, ranges: Ranges, scale: float, window: tuple[int, int]) -> Tensor:
    from torch.nn.attention.varlen import varlen_attn

    bounds = ranges.query_starts, ranges.key_starts, ranges.sizes.most_new, ranges.sizes.most_keys
    output = varlen_attn(
        q, k, v, *bounds, scale=scale, window_size=window, enable_gqa=True, seqused_k=ranges.key_counts
    )
    assert isinstance(output, Tensor)
    return output


def _operator(
    q: Tensor, k: Tensor, v: Tensor, ranges: Ranges, scale: float, window: tuple[int, int]
) -> Tensor:
    """What `varlen_attn` calls. In torch 2.11 only this takes caches that are longer than their contents."""
    bounds = ranges.query_starts, ranges.key_starts, ranges.sizes.most_new, ranges.sizes.most_keys
    output: Tensor = torch.ops.aten._flash_attention_forward(
        q,
        k,
        v,
        *bounds,
        dropout_p=0.0,
        is_causal=window == (UNBOUNDED, 0),
        return_debug_mask=False,
        scale=scale,
        window_size_left=window[0],
        window_size_right=window[1],
        seqused_k=ranges.key_counts,
    )[0]
    return output


@cache
def _call() -> Call:
    try:
        from torch.nn.attention.varlen import varlen_attn
    except ImportError:
        return _operator
    is_whole = {"scale", "window_size", "enable_gqa", "seqused_k"} <= inspect.signature(
        varlen_attn
    ).parameters.keys()
    return _public if is_whole else _operator


class VarlenKernel:
    def __init__(self, store: KVStore, ranges: Ranges) -> None:
        self._store, self._ranges = store, ranges

    def __call__(self, layer: int, q: Tensor, scoring: Scoring) -> Tensor:
        k, v = self._store.layers[layer].chunk(2, 1)
        if self._ranges.sizes.most_new > 1:
            window = (UNBOUNDED if scoring.window is None else scoring.window - 1, 0)
            return _call()(q, k, v, self._ranges, scoring.scale, window)
        # The kernel splits the keys only for single queries, with no mask and with heads that share keys. A decode
        # sees all of its range, so it needs no mask, and a second copy of a head fills a tile that is idle anyway.
        shares_keys = q.shape[1] > k.shape[1]
        grouped = q if shares_keys else q[:, :, None].expand(-1, -1, 2, -1).flatten(1, 2)
        output = _call()(grouped, k, v, self._ranges, scoring.scale, (UNBOUNDED, UNBOUNDED))
        return output if shares_keys else output[:, ::2]
