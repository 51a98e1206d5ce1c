"""The engine's one operation: run these new tokens for these sequences.

Prefill, decode, a mixed batch and a speculative verification are all `Runner.step`.
"""

import heapq
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn

from inferlab.architecture.config import shape_of
from inferlab.architecture.shape import ModelShape
from inferlab.engine.attention import StepAttention, packed_step, why_not_varlen
from inferlab.engine.by_sequence import tile_mask
from inferlab.engine.families import LLAMA_LIKE, require_supported
from inferlab.engine.graphs import StepGraphs, all_graph_sizes, graph_sizes, why_no_graphs
from inferlab.engine.kv_store import KVStore
from inferlab.engine.llama import LlamaNetwork
from inferlab.engine.network import WrappedNetwork
from inferlab.engine.packing import Sizes, Span
from inferlab.hardware.device import Device


@dataclass
class Cached:
    """A sequence's place in the KV store. Lower `length` to take tokens back."""

    slot: int
    length: int = 0


class Feed(NamedTuple):
    sequence: Cached
    tokens: Sequence[int]
    keep: int = 1
    """How many of the last tokens get logits."""


class Stepper(Protocol):
    """What batching and drafting need of a `Runner`."""

    device: Device
    shape: ModelShape

    def open(self) -> Cached: ...

    def close(self, sequence: Cached) -> None: ...

    def step(self, feeds: Sequence[Feed]) -> Tensor: ...


class Runner:
    def __init__(self, model: Any, device: Device) -> None:
        """Take over a transformers causal model, which cannot be used afterwards. Call `reserve` next."""
        require_supported(model.config, model.name_or_path or "this model")
        self.device, self.shape = device, shape_of(model.config)
        self.embedding: Tensor = model.get_input_embeddings().weight.detach()
        if self.shape.experts:
            # Left to choose, a small step copies their weights.
            model.set_experts_implementation("grouped_mm")
        layout = LlamaNetwork if model.config.model_type in LLAMA_LIKE else WrappedNetwork
        self.network: LlamaNetwork | WrappedNetwork = layout(model.eval().requires_grad_(False), device)
        self._is_varlen = why_not_varlen(self.shape, device) is None
        self.release()

    def release(self) -> None:
        """Give up the cache and the graphs, and forget the sequences that are open."""
        self._graphs: StepGraphs | None = None
        self.store = KVStore(self.shape, 1, 1, self.device)
        self._free_slots = [0]

    def reserve(self, sequences: int, capacity: int, most_tokens: int | None = None) -> None:
        """Make room for that many sequences of that many tokens, and prepare for steps of up to `most_tokens`."""
        self._make_room(sequences, capacity)
        if why_no_graphs(self.shape, self.device) is None:
            self._capture(all_graph_sizes(self.store, most_tokens or sequences * capacity))

    def reserve_for(self, spans: Sequence[Span]) -> None:
        """As `reserve`, for that one step."""
        step = Sizes.of(spans)
        self._make_room(step.sequences, step.most_keys)
        if why_no_graphs(self.shape, self.device) is None and (sizes := graph_sizes(step, self.store)):
            self._capture([sizes])

    def _make_room(self, sequences: int, capacity: int) -> None:
        self.release()  # or both stores would have to fit
        self.store = KVStore(self.shape, sequences, capacity, self.device)
        self._free_slots = list(range(sequences))
        if not self._is_varlen:
            for window in {None, self.shape.window}:
                tile_mask(self.store, window)

    @torch.inference_mode()
    def _capture(self, sizes: Sequence[Sizes]) -> None:
        self._graphs = StepGraphs(self.network, self.store, sizes, self.shape.hidden_size)

    def open(self) -> Cached:
        # The lowest slot, whose pages a CPU has most likely touched already.
        return Cached(heapq.heappop(self._free_slots))

    def close(self, sequence: Cached) -> None:
        heapq.heappush(self._free_slots, sequence.slot)

    @contextmanager
    def sequence(self) -> Iterator[Cached]:
        sequence = self.open()
        try:
            yield sequence
        finally:
            self.close(sequence)

    @torch.inference_mode()
    def step(self, feeds: Sequence[Feed]) -> Tensor:
        """Float32 logits [sum of keep, vocabulary], in the order of the feeds."""
        spans: list[Span] = []
        tokens: list[int] = []
        end_of_slot: dict[int, int] = {}
        # The kernel takes the sequences in the order of their keys.
        for sequence, new_tokens, _ in sorted(feeds, key=lambda feed: feed.sequence.slot):
            if not 0 < len(new_tokens) <= self.store.capacity - sequence.length:
                raise ValueError(f"{len(new_tokens)} tokens do not fit after {sequence.length} cached ones")
            spans.append(Span(sequence.slot, sequence.length, len(new_tokens)))
            tokens += new_tokens
            end_of_slot[sequence.slot] = len(tokens)
        hidden = self._hidden(spans, tokens)
        kept_rows: list[int] = []
        for sequence, new_tokens, keep in feeds:
            sequence.length += len(new_tokens)
            kept_rows += range(end_of_slot[sequence.slot] - keep, end_of_slot[sequence.slot])
        return self.network.logits(hidden[self.device.send(kept_rows)]).float()

    def _hidden(self, spans: Sequence[Span], tokens: Sequence[int]) -> Tensor:
        if self._graphs is not None and (replayed := self._graphs.run(spans, tokens)) is not None:
            return replayed
        packed = packed_step(self.store, spans, tokens)
        attention = StepAttention(self.store, packed, self._is_varlen)
        hidden: Tensor = self.network(packed.tokens, packed.positions, attention)
        return hidden

    def weight_bytes(self) -> int | None:
        """What a step must read whatever its tokens. None for a mixture of experts, where it varies."""
        if self.shape.experts:
            return None
        return sum(getattr(module, "weight_bytes", 0) for module in self.network.modules())


def kernel_names(network: nn.Module) -> str:
    return "+".join(sorted({getattr(module, "kernel", "") for module in network.modules()} - {""}))
