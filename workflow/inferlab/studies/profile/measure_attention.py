"""One layer's attention on one rank, as the engine runs it: storing the new keys and reading the cache."""

from functools import partial
from typing import TYPE_CHECKING

import torch

from inferlab.architecture.shape import ModelShape
from inferlab.engine.attention import StepAttention, backend_name, packed_step, why_not_varlen
from inferlab.engine.by_sequence import QUERY_TILE
from inferlab.engine.families import UNFUSED
from inferlab.engine.graphs import graph_sizes, why_no_graphs
from inferlab.engine.kv_store import KVStore, store_bytes
from inferlab.engine.packing import Sizes, spans_of
from inferlab.engine.scoring import Scoring
from inferlab.formats.timing_tables import step_row
from inferlab.hardware.device import Device
from inferlab.hardware.noise import fill_with_noise
from inferlab.step import Step
from inferlab.studies.profile.copies import copies_of, in_turn
from inferlab.studies.profile.engine_timer import layer_bytes
from inferlab.studies.profile.grid import Axes, grid_steps, windowed
from inferlab.studies.profile.reference import TOLERANCE, reference_error
from inferlab.studies.profile.sweep import Point, Prepared

if TYPE_CHECKING:
    from inferlab.studies.profile.settings import Grid

ANY_SOFTCAP = 50.0  # its value does not change the time


def attention_points(
    grid: "Grid | Axes", degrees: list[int], shape: ModelShape, device: Device
) -> list[Point]:
    """Layers that see the whole context, and then those with a window, if the model has any."""
    steps: list[tuple[Step, int | None]] = [(step, None) for step in grid_steps(grid)]
    if shape.window:
        steps += [(step, shape.window) for step in grid_steps(windowed(grid, shape.window))]
    return [_point(step, window, tp, shape, device) for tp in degrees for step, window in steps]


def _working_bytes(step: Step, rank: ModelShape, device: Device) -> int:
    """Beside the store: the activations, the float64 reference of one sequence, and a tile's mask and scores."""
    activations = step.tokens() * 4 * rank.q_heads * rank.head_dim * device.dtype.itemsize
    reference = rank._replace(layers=1).kv_values(step.longest()) * 2 * torch.float64.itemsize
    tiles = 0 if why_not_varlen(rank, device) is None else 4 * (rank.q_heads if rank.family in UNFUSED else 1)
    return activations + reference + tiles * QUERY_TILE * step.longest() * torch.float32.itemsize


def _point(step: Step, window: int | None, tp: int, shape: ModelShape, device: Device) -> Point:
    rank = shape.on_rank(tp)
    cache_bytes = store_bytes(rank._replace(layers=1), len(step.sequences()), step.longest(), device)
    copies = min(copies_of(cache_bytes, device), rank.layers)
    columns = {
        "q_heads": rank.q_heads,
        "kv_heads": rank.kv_heads,
        "head_dim": rank.head_dim,
        "window": window,
    }
    return Point(
        step_row(step, tp) | columns | {"backend": backend_name(rank, device)},
        partial(_prepare, step, window, rank, copies, device),
        copies * cache_bytes + _working_bytes(step, rank, device),
    )


def family_scoring(rank: ModelShape, window: int | None, device: Device) -> Scoring:
    sinks = torch.zeros(rank.q_heads, dtype=device.dtype, device=device.torch_device)
    return Scoring(
        scale=rank.head_dim**-0.5,
        window=window,
        softcap=ANY_SOFTCAP if rank.family == "gemma2" else None,
        sinks=sinks if rank.family == "gpt_oss" else None,
    )


def _prepare(step: Step, window: int | None, rank: ModelShape, copies: int, device: Device) -> Prepared:
    spans = spans_of(step)
    store = KVStore(rank._replace(layers=copies), len(spans), step.longest(), device)
    fill_with_noise(store.memory)
    sizes = graph_sizes(Sizes.of(spans), store) if why_no_graphs(rank, device) is None else None
    packed = packed_step(store, spans, sizes=sizes)
    qkv = store.memory.new_empty(len(packed.rows), rank.q_heads + 2 * rank.kv_heads, rank.head_dim).normal_()
    q, kv = qkv.split([rank.q_heads, 2 * rank.kv_heads], 1)
    # A step plans once for all its layers, in the first call, which is not timed.
    attention = StepAttention(store, packed, why_not_varlen(rank, device) is None)
    scoring = family_scoring(rank, window, device)
    error = reference_error(attention(0, q, kv, scoring), q, kv, store, spans, scoring)
    if not error <= TOLERANCE[device.dtype]:
        raise ArithmeticError(f"Attention for {step} is off its float64 reference by {error:.2g}.")
    layers = [partial(attention, layer, q, kv, scoring) for layer in range(copies)]
    return in_turn(layers, {"reference_error": error}, device, rank.layers * layer_bytes(rank, device))
