"""One layer's attention on one rank, as the engine runs it: storing the new keys and reading the cache."""

from functools import partial
from itertools import cycle

import torch
from torch import Tensor

from inferlab.architecture.shape import ModelShape
from inferlab.engine.attention import Scoring, Span, StepAttention, backend_name
from inferlab.engine.kv_store import KVStore
from inferlab.formats.timing_tables import step_row
from inferlab.hardware.device import Device
from inferlab.hardware.noise import fill_with_noise
from inferlab.hardware.timers import CPU_CACHE_BYTES, flush_cpu_cache
from inferlab.step import Step
from inferlab.studies.profile.grid import grid_steps
from inferlab.studies.profile.settings import Grid
from inferlab.studies.profile.sweep import Point, Prepared

TOLERANCE = {torch.float32: 1e-4, torch.float16: 5e-3, torch.bfloat16: 3e-2}
MOST_COPIES = 7  # the check, the warm-up and a usual visit's samples


def attention_points(grid: Grid, degrees: list[int], shape: ModelShape, device: Device) -> list[Point]:
    return [_point(step, tp, shape, device) for tp in degrees for step in grid_steps(grid)]


def _point(step: Step, tp: int, shape: ModelShape, device: Device) -> Point:
    rank = shape.on_rank(tp)
    sequences = step.sequences()
    head_bytes = rank.head_dim * device.dtype.itemsize
    cache_bytes = len(sequences) * step.longest() * 2 * rank.kv_heads * head_bytes
    activation_bytes = step.tokens() * 4 * rank.q_heads * head_bytes
    # On a CPU, each call reads another copy of the keys, from memory. A GPU's timer flushes its cache.
    copies = 1 if device.is_cuda else min(MOST_COPIES, -(-CPU_CACHE_BYTES // cache_bytes))
    heads = {"q_heads": rank.q_heads, "kv_heads": rank.kv_heads, "head_dim": rank.head_dim}
    return Point(
        step_row(step, tp) | heads | {"backend": backend_name(device)},
        partial(_prepare, step, rank._replace(layers=copies), device),
        copies * cache_bytes + activation_bytes,
    )


def _prepare(step: Step, rank: ModelShape, device: Device) -> Prepared:
    spans = [Span(slot, chunk.cached, chunk.tokens) for slot, chunk in enumerate(step.sequences())]
    store = KVStore(rank, len(spans), step.longest(), device)
    for layer in store.layers:
        fill_with_noise(layer)
    size = (sum(span.new for span in spans), rank.q_heads + 2 * rank.kv_heads, rank.head_dim)
    qkv = torch.randn(size, dtype=device.dtype, device=device.torch_device)
    q, kv = qkv.split([rank.q_heads, 2 * rank.kv_heads], 1)
    # A step plans once for all its layers, and the first call builds its masks: neither is timed.
    attention = StepAttention(store, spans)
    turns = cycle(range(rank.layers))
    scoring = Scoring(rank.head_dim**-0.5)

    def work() -> Tensor:
        return attention(next(turns), q, kv, scoring)

    error = reference_error(work(), q, kv, store, spans)
    if not error <= TOLERANCE[device.dtype]:
        raise ArithmeticError(f"Attention for {step} is off its float64 reference by {error:.2g}.")
    if not device.is_cuda:
        flush_cpu_cache()
    return Prepared(work, {"reference_error": error})


def reference_error(output: Tensor, q: Tensor, kv: Tensor, store: KVStore, spans: list[Span]) -> float:
    """The worst relative error of a few output rows, against the definition in float64."""
    errors = []
    for span, first_row in ((spans[0], 0), (spans[-1], len(q) - spans[-1].new)):
        new = kv[first_row : first_row + span.new].transpose(0, 1)
        k, v = torch.cat([store.layers[0][span.slot, :, : span.cached], new], 1).double().chunk(2)
        for offset in {0, span.new // 2, span.new - 1}:
            seen = span.cached + offset + 1
            query = q[first_row + offset].double().unflatten(0, (store.kv_heads, -1))
            weights = (query @ k[:, :seen].transpose(1, 2) / q.shape[-1] ** 0.5).softmax(-1)
            truth = (weights @ v[:, :seen]).flatten(0, 1)
            errors.append((output[first_row + offset] - truth).norm() / truth.norm())
    return float(torch.stack(errors).max())
