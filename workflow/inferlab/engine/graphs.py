"""Steps as CUDA graphs, so that a step is one launch and not a thousand.

A graph has fixed sizes, and a step takes the smallest that holds it. Attention reads only the real keys whatever
the graph. The products run over all of its tokens.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from inferlab.architecture.shape import ModelShape
from inferlab.engine.attention import StepAttention, why_not_varlen
from inferlab.engine.experts import why_experts_wait
from inferlab.engine.kv_store import SPARE_ROWS, KVStore
from inferlab.engine.packing import Sizes, Span, pack, unpack
from inferlab.hardware import capture
from inferlab.hardware.device import GRAPHS_VARIABLE, Device

# Past the last, the GPU takes longer over a large model's layer than Python takes to launch it.
TOKEN_SIZES = (1, 2, 4, 8, 16, 24, 32, 48, *range(64, 513, SPARE_ROWS))
# A decode's keys are split evenly over this many, so a loose bound would leave most of the splits idle.
KEY_SIZES = tuple(size for power in range(8, 31) for size in (2**power, 3 * 2 ** (power - 1)))


def why_no_graphs(shape: ModelShape, device: Device) -> str | None:
    """A graph cannot hold work that waits for the host."""
    if reason := why_not_varlen(shape, device):
        return reason
    if not device.uses_graphs:
        return f"{GRAPHS_VARIABLE} is 0"
    return why_experts_wait(device) if shape.experts else None


def graph_tokens(tokens: int) -> int:
    """The tokens that run in a step of that many, where steps are replayed."""
    return next((size for size in TOKEN_SIZES if size >= tokens), tokens)


def graph_sizes(step: Sizes, store: KVStore) -> Sizes | None:
    """Of the graph that runs a step of exactly these sizes. None for one that is too large."""
    if step.tokens > TOKEN_SIZES[-1]:
        return None
    tokens = graph_tokens(step.tokens)
    if step.most_new == 1:
        return Sizes(tokens, tokens, 1, next(size for size in KEY_SIZES if size >= step.most_keys))
    sequences = 1 + (1 << (step.sequences - 1).bit_length())  # one more for the tokens that fill it
    return Sizes(tokens, sequences, tokens, max(store.capacity, SPARE_ROWS))


def all_graph_sizes(store: KVStore, most_tokens: int) -> list[Sizes]:
    """Of every step that the store has room for, the largest first: the others then reuse its memory."""
    steps = []
    for tokens in range(1, min(most_tokens, store.spare_row, TOKEN_SIZES[-1]) + 1):
        if tokens <= store.slots:
            bounds = [size for size in KEY_SIZES if size < store.capacity]
            steps += [Sizes(tokens, tokens, 1, keys) for keys in (*bounds, store.capacity)]
        fewest, most = -(-tokens // store.capacity), min(tokens - 1, store.slots)
        steps += [Sizes(tokens, sequences, 2, 0) for sequences in range(fewest, most + 1)]
    return sorted({sizes for step in steps if (sizes := graph_sizes(step, store))}, reverse=True)


class _Graph(NamedTuple):
    inputs: Tensor
    replay: capture.Replay


class StepGraphs:
    """All are captured here, so no step ever waits for a capture."""

    def __init__(self, network: nn.Module, store: KVStore, sizes: Sequence[Sizes], hidden_size: int) -> None:
        self._network, self._store = network, store
        self._pool = capture.new_pool()
        # Shared, or every graph would keep an output of its own.
        self._hidden = store.memory.new_empty(max(each.tokens for each in sizes), hidden_size)
        self._graphs = {each: self._capture(each) for each in sizes}

    def _capture(self, sizes: Sizes) -> _Graph:
        # Not `self`: a cycle through the replay would keep the store alive after its release.
        network, store, hidden = self._network, self._store, self._hidden[: sizes.tokens]
        spans = self._example(sizes)
        inputs = store.device.send(pack(store, spans, [0] * Sizes.of(spans).tokens, sizes))

        def run() -> None:
            packed = unpack(inputs, sizes)
            hidden.copy_(
                network(packed.tokens, packed.positions, StepAttention(store, packed, is_varlen=True))
            )

        return _Graph(inputs, capture.capture(run, self._pool))

    def _example(self, sizes: Sizes) -> list[Span]:
        """A step that the graph holds. No sequence is open yet, so what it writes does no harm."""
        slots = min(self._store.slots, sizes.sequences if sizes.most_new == 1 else sizes.sequences - 1)
        each = min(sizes.most_new, self._store.capacity)
        starts = range(0, sizes.tokens, each)[:slots]
        return [Span(slot, 0, min(each, sizes.tokens - start)) for slot, start in enumerate(starts)]

    def run(self, spans: Sequence[Span], tokens: Sequence[int]) -> Tensor | None:
        """The hidden states, which the next step overwrites. None where no graph holds the step."""
        sizes = graph_sizes(Sizes.of(spans), self._store)
        if sizes is None or sizes not in self._graphs:
            return None
        graph = self._graphs[sizes]
        values = torch.tensor(pack(self._store, spans, tokens, sizes), pin_memory=self._store.device.is_cuda)
        graph.inputs.copy_(values, non_blocking=True)
        graph.replay()
        return self._hidden
