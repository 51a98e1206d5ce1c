"""Everything but attention: a layer by token count, the embedding and the output head."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from inferlab.architecture.config import shape_of
from inferlab.architecture.skeleton import count_parameters
from inferlab.engine.attention import Scoring
from inferlab.engine.linear import make_projection
from inferlab.engine.loading import random_runner, random_weight
from inferlab.engine.runner import Runner, kernel_names
from inferlab.errors import InputError
from inferlab.hardware.device import Device
from inferlab.hardware.timers import CPU_CACHE_BYTES
from inferlab.records.tables import Row
from inferlab.studies.profile.settings import DenseGrid
from inferlab.studies.profile.sweep import Point, Prepared, Sweep

# A CPU would keep a single small layer in its cache, which a real step never does. Packing may halve it.
PAST_CPU_CACHE_BYTES = 3 * CPU_CACHE_BYTES
STUB_VOCABULARY = 64
WIDTHS = ("intermediate_size", "moe_intermediate_size")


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


def _no_attention(layer: int, q: Tensor, kv: Tensor, scoring: Scoring) -> Tensor:
    return q.contiguous()


def _layers(runner: Runner, tokens: int) -> Prepared:
    """Replay the call that the network makes to its first layer, on each layer in turn."""
    layers, calls = runner.network.layers, []
    hook = layers[0].register_forward_pre_hook(lambda _, *call: calls.append(call), with_kwargs=True)
    zeros = torch.zeros(tokens, dtype=torch.long, device=runner.device.torch_device)
    try:
        runner.network(zeros, zeros, _no_attention, zeros[:1])
    finally:
        hook.remove()
    args, kwargs = calls[0]
    return Prepared(lambda: [layer(*args, **kwargs) for layer in layers], {}, len(layers))


def _embedding(runner: Runner, tokens: int) -> Prepared:
    """A pass through no layers: the embedding, the positions and the final norm."""
    network, layers = runner.network, list(runner.network.layers)
    zeros = torch.zeros(tokens, dtype=torch.long, device=runner.device.torch_device)

    def work() -> None:
        del network.layers[:]
        try:
            network(zeros, zeros, _no_attention, zeros[:1])
        finally:
            network.layers.extend(layers)

    return Prepared(work, {})


def _head(head: nn.Module, hidden: int, device: Device, sequences: int) -> Prepared:
    x = torch.randn(sequences, hidden, dtype=device.dtype, device=device.torch_device)
    return Prepared(lambda: head(x).float().argmax(-1), {})


def _too_large(size: int) -> Prepared:
    raise MemoryError


def measure_dense(config: Any, tp: int, grid: DenseGrid, device: Device, sweep: Sweep) -> list[Row]:
    rank, itemsize = shape_of(config).on_rank(tp), device.dtype.itemsize
    layer_bytes = count_parameters(rank_config(config, tp, 1)) * itemsize
    copies = 1 if device.is_cuda else min(rank.layers, -(-PAST_CPU_CACHE_BYTES // layer_bytes))
    layer: Callable[[int], Prepared] = _too_large
    embedding, head, kernel = layer, layer, "none"
    if sweep.fits(2 * copies * layer_bytes):  # packing holds the weights twice for a moment
        runner = random_runner(rank_config(config, tp, copies), device)
        layer, embedding = partial(_layers, runner), partial(_embedding, runner)
        kernel = kernel_names(runner.network)
    if sweep.fits(2.5 * rank.vocab_size * rank.hidden_size * itemsize):
        weight = torch.empty(
            rank.vocab_size, rank.hidden_size, dtype=device.dtype, device=device.torch_device
        )
        projection = make_projection(random_weight(weight, config), None, device)
        del weight
        head = partial(_head, projection, rank.hidden_size, device)
    operators = [
        ("layer", "layer", "tokens", grid.tokens, layer, 16 * rank.hidden_size),
        ("embedding", "step", "tokens", grid.tokens, embedding, 4 * rank.hidden_size),
        ("lm_head", "step", "sequences", grid.sequences, head, 3 * rank.vocab_size),
    ]
    points = [
        Point(
            {"tp": tp, "operator": name, "per": per, "sized_by": unit, "size": size, "backend": kernel},
            partial(prepare, size),
            size * values * itemsize,
        )
        for name, per, unit, sizes, prepare, values in operators
        for size in sizes
    ]
    return sweep.run(points, f"Layer and head, TP {tp}")
