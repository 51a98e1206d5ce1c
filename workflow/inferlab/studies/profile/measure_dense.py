"""Everything but attention: a layer by token count, the embedding, the output head and the host's share."""

import copy
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor, nn

from inferlab.architecture.config import shape_of
from inferlab.architecture.skeleton import count_parameters
from inferlab.engine.batching import draw_on_device
from inferlab.engine.graphs import TOKEN_SIZES, graph_tokens, why_no_graphs
from inferlab.engine.greedy import GREEDY
from inferlab.engine.llama import Norm
from inferlab.engine.loading import random_runner
from inferlab.engine.runner import Runner, kernel_names
from inferlab.engine.sampler import SamplerState
from inferlab.engine.scoring import Attend
from inferlab.errors import InputError
from inferlab.formats.timing_tables import operator_row
from inferlab.hardware.device import Device
from inferlab.hardware.timers import CPU_CACHE_BYTES, EagerTimer
from inferlab.records.tables import Row
from inferlab.studies.profile.engine_timer import layer_bytes
from inferlab.studies.profile.measure_experts import expert_points, without_experts
from inferlab.studies.profile.measure_host import host_points
from inferlab.studies.profile.measure_products import product_points, random_projection
from inferlab.studies.profile.sweep import Point, Prepared, Sweep

if TYPE_CHECKING:
    from inferlab.studies.profile.settings import DenseGrid

# A CPU would keep a single small layer in its cache, which a real step never does. Packing may halve it.
PAST_CPU_CACHE_BYTES = 3 * CPU_CACHE_BYTES
GPU_LAYERS = 4  # beside which the launch of their graph is small
STUB_VOCABULARY = 64
WIDTHS = ("intermediate_size", "moe_intermediate_size")


class DenseAxes(NamedTuple):
    """A `DenseGrid` as plain values, which need no pydantic."""

    tokens: Sequence[int]
    sequences: Sequence[int]


def rank_config(config: Any, tp: int, layers: int) -> Any:
    """One rank's share of the first layers. The head is timed apart, so the vocabulary is a stub."""
    rank = shape_of(config).on_rank(tp)
    config = copy.deepcopy(config)
    config.num_hidden_layers, config.vocab_size, config.pad_token_id = layers, STUB_VOCABULARY, None
    if getattr(config, "layer_types", None):
        config.layer_types = config.layer_types[:layers]
    if tp > 1:
        if not hasattr(config, "num_key_value_heads"):
            raise InputError(f"A {config.model_type} layer cannot be split: set tensor_parallel to [1].")
        config.head_dim = rank.head_dim
        config.num_attention_heads, config.num_key_value_heads = rank.q_heads, rank.kv_heads
        for width in WIDTHS:
            if hasattr(config, width):
                setattr(config, width, -(-getattr(config, width) // tp))
    return config


def _no_attention(runner: Runner) -> Attend:
    @cache
    def output(size: torch.Size) -> Tensor:
        return runner.embedding.new_empty(size).normal_()

    return lambda layer, q, kv, scoring: output(q.shape)


def _inputs(runner: Runner, tokens: int) -> tuple[Tensor, Tensor, Attend]:
    ids = torch.arange(tokens, device=runner.device.torch_device) % STUB_VOCABULARY
    return ids, ids, _no_attention(runner)


def _layers(runner: Runner, tokens: int) -> Prepared:
    """Replay the call that the network makes to its first layer, on each layer in turn."""
    layers, calls = runner.network.layers, []
    hook = layers[0].register_forward_pre_hook(lambda _, *call: calls.append(call), with_kwargs=True)
    try:
        runner.network(*_inputs(runner, tokens))
    finally:
        hook.remove()
    args, kwargs = calls[0]

    def work() -> None:
        for layer in layers:
            layer(*args, **kwargs)

    return Prepared(work, {}, len(layers))


def _embedding(runner: Runner, tokens: int) -> Prepared:
    """A pass through no layers: the embedding and the positions."""
    network, layers, inputs = runner.network, list(runner.network.layers), _inputs(runner, tokens)

    def work() -> None:
        del network.layers[:]
        try:
            network(*inputs)
        finally:
            network.layers.extend(layers)

    return Prepared(work, {})


def _head(head: nn.Module, hidden: int, device: Device, sequences: int) -> Prepared:
    """With the final norm, and a greedy draw with its logprob."""
    x = torch.randn(sequences, hidden, dtype=device.dtype, device=device.torch_device)
    norm, states = Norm(x[0], eps=1e-6), [SamplerState(GREEDY, [0], 0)] * sequences
    return Prepared(lambda: draw_on_device(head(norm(x)).float(), states), {})


def _too_large(size: int) -> Prepared:
    raise MemoryError


def _layer_count(config: Any, tp: int, device: Device) -> int:
    shape = shape_of(config)
    if getattr(config, "mlp_only_layers", None) or getattr(config, "decoder_sparse_step", 1) != 1:
        return shape.layers  # they are not alike
    if device.is_cuda:
        return min(shape.layers, GPU_LAYERS)
    return min(shape.layers, -(-PAST_CPU_CACHE_BYTES * tp // layer_bytes(shape, device)))


def _timed_layers(config: Any, tp: int, device: Device, sweep: Sweep) -> Runner | None:
    """As many as make a fair sample, or else the one that fits."""
    for count in dict.fromkeys([_layer_count(config, tp, device), 1]):
        own = rank_config(config, tp, count)
        # Packing holds the weights twice for a moment.
        needs_bytes = 2 * count_parameters(own) * device.dtype.itemsize
        if runner := sweep.built(needs_bytes, partial(random_runner, own, device)):
            return runner
    return None


def _priced_points(
    config: Any,
    tp: int,
    runner: Runner | None,
    tokens: dict[int, int],
    rows: Sequence[int],
    device: Device,
    sweep: Sweep,
) -> list[Point]:
    rank, itemsize = shape_of(config).on_rank(tp), device.dtype.itemsize
    layer: Callable[[int], Prepared] = partial(_layers, runner) if runner else _too_large
    embedding: Callable[[int], Prepared] = partial(_embedding, runner) if runner else _too_large
    projection = sweep.built(
        2.5 * rank.vocab_size * rank.hidden_size * itemsize,
        partial(random_projection, rank.hidden_size, rank.vocab_size, config, device),
    )
    head = _too_large if projection is None else partial(_head, projection, rank.hidden_size, device)
    layer_values = 8 * rank.hidden_size + 4 * rank.mlp_width // tp
    operators = [
        ("layer", "layer", "tokens", tokens, layer, layer_values * itemsize),
        ("embedding", "step", "tokens", tokens, embedding, 4 * rank.hidden_size * itemsize),
        ("lm_head", "step", "sequences", dict(zip(rows, rows, strict=True)), head, 12 * rank.vocab_size),
    ]
    backend = {"backend": kernel_names(runner.network) if runner else "none"}
    # Past the largest graph, a small model's layer takes as long as Python takes to launch it.
    eager = EagerTimer(device) if device.is_cuda else None
    return [
        Point(
            operator_row(tp, name, per, unit, size) | backend,
            partial(prepare, running),
            running * row_bytes,
            eager if name == "layer" and running > TOKEN_SIZES[-1] else None,
        )
        for name, per, unit, sizes, prepare, row_bytes in operators
        for size, running in sizes.items()
    ]


def measure_dense(
    config: Any, tp: int, grid: "DenseGrid | DenseAxes", device: Device, sweep: Sweep
) -> list[Row]:
    rank = shape_of(config).on_rank(tp)
    is_replayed = why_no_graphs(rank, device) is None
    tokens = {size: graph_tokens(size) if is_replayed else size for size in grid.tokens}
    runner = _timed_layers(config, tp, device, sweep)
    points = _priced_points(config, tp, runner, tokens, grid.sequences, device, sweep)
    with ExitStack() as stack:
        if runner:
            points += host_points(runner, rank, tp, grid.sequences)
            if rank.experts:
                points += expert_points(runner, stack.enter_context(without_experts(runner)), tp, tokens)
        points += product_points(config, tp, tokens, device, sweep)
        return sweep.run(points, f"Layer and head, TP {tp}")
