"""Causal attention for one step: one call for each layer, over the packed tokens of all its sequences."""

import logging
from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor

from inferlab.architecture.shape import ModelShape
from inferlab.engine.by_sequence import BySequenceKernel
from inferlab.engine.families import UNFUSED
from inferlab.engine.kv_store import KVStore
from inferlab.engine.packing import Packed, Sizes, Span, pack, unpack
from inferlab.engine.scoring import Kernel, Scoring
from inferlab.engine.varlen import VarlenKernel
from inferlab.hardware.device import Device

log = logging.getLogger(__name__)

TRIAL_TOLERANCE = 0.05
# A mixed step, and decodes that are long enough for their keys to be split.
TRIAL_STEPS = ([Span(0, 3, 1), Span(1, 9, 5)], [Span(0, 600, 1), Span(1, 9, 1)])


class StepAttention:
    """What the layers of one step share is worked out once, here."""

    def __init__(self, store: KVStore, packed: Packed, is_varlen: bool) -> None:
        self._store, self._packed, self._is_varlen = store, packed, is_varlen
        self._layers = store.layers.unbind()
        self._kernels: dict[int | None, Kernel] = {}

    def __call__(self, layer: int, q: Tensor, kv: Tensor, scoring: Scoring) -> Tensor:
        self._layers[layer].index_copy_(0, self._packed.rows, kv)
        return self.kernel(scoring)(layer, q, scoring)

    def kernel(self, scoring: Scoring) -> Kernel:
        if scoring.window not in self._kernels:
            ranges = self._packed.ranges.within(scoring.window)
            if self._is_varlen and scoring.has_fused_kernel:
                self._kernels[scoring.window] = VarlenKernel(self._store, ranges)
            else:
                self._kernels[scoring.window] = BySequenceKernel(self._store, ranges, scoring)
        return self._kernels[scoring.window]


def packed_step(
    store: KVStore, spans: Sequence[Span], tokens: Sequence[int] | None = None, sizes: Sizes | None = None
) -> Packed:
    """On the store's device. Attention alone needs no `tokens`."""
    sizes = sizes or Sizes.of(spans)
    tokens = tokens or [0] * sum(span.new for span in spans)
    return unpack(store.device.send(pack(store, spans, tokens, sizes)), sizes)


@cache
@torch.inference_mode()
def _why_trial_fails(shape: ModelShape, device: Device) -> str | None:
    """Which cards, precisions and heads the kernel takes differs between builds of torch, so it is asked."""
    store = KVStore(shape, 2, 640, device)
    generator = torch.Generator(device.torch_device).manual_seed(0)
    store.memory.normal_(generator=generator)
    for spans in TRIAL_STEPS:
        packed = packed_step(store, spans)
        size = (len(packed.rows), shape.q_heads + 2 * shape.kv_heads, shape.head_dim)
        qkv = store.memory.new_empty(size).normal_(generator=generator)
        q, kv = qkv.split([shape.q_heads, 2 * shape.kv_heads], 1)
        for window in (None, 4):
            scoring = Scoring(shape.head_dim**-0.5, window)
            try:
                output = StepAttention(store, packed, is_varlen=True)(0, q, kv, scoring).float()
            except (RuntimeError, TypeError) as error:
                return f"torch's variable-length kernel refuses ({str(error).splitlines()[0][:160]})"
            expected = StepAttention(store, packed, is_varlen=False)(0, q, kv, scoring).float()
            if not ((output - expected).norm(dim=-1) <= TRIAL_TOLERANCE * expected.norm(dim=-1)).all():
                log.warning("torch's variable-length attention gives wrong results here, and is not used.")
                return "torch's variable-length kernel gave a wrong result in a trial"
    return None


def why_not_varlen(shape: ModelShape, device: Device) -> str | None:
    """Why attention goes a sequence at a time, which on a GPU is much slower."""
    if not device.has_gpu_kernels:
        return "a CPU has no variable-length kernel"
    if shape.family in UNFUSED:
        return f"torch has no fused kernel for attention with {UNFUSED[shape.family]}"
    return _why_trial_fails(shape._replace(layers=1), device)


def backend_name(shape: ModelShape, device: Device) -> str:
    if why_not_varlen(shape, device) is None:
        return "torch_varlen_flash"
    return "torch_by_sequence" if device.is_cuda else "torch_cpu"
