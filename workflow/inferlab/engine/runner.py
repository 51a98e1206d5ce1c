"""The engine's one operation: run these new tokens for these sequences.

Prefill, decode, a mixed batch and a speculative verification are all `Runner.step`.
"""

import heapq
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from inferlab.architecture.config import shape_of
from inferlab.engine.attention import Span, StepAttention
from inferlab.engine.decode_graphs import DecodeGraphs
from inferlab.engine.families import LLAMA_LIKE, require_supported
from inferlab.engine.kv_store import KVStore
from inferlab.engine.llama import LlamaNetwork
from inferlab.engine.network import WrappedNetwork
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


class Runner:
    def __init__(self, model: Any, device: Device) -> None:
        """Take over a transformers causal model, which cannot be used afterwards."""
        require_supported(model.config, model.name_or_path or "this model")
        self.device, self.shape = device, shape_of(model.config)
        self.embedding: Tensor = model.get_input_embeddings().weight.detach()
        layout = LlamaNetwork if model.config.model_type in LLAMA_LIKE else WrappedNetwork
        self.network: LlamaNetwork | WrappedNetwork = layout(model.eval().requires_grad_(False), device)
        self.reserve(1, 1)

    def reserve(self, sequences: int, capacity: int) -> None:
        """Make room for that many sequences of that many tokens, forgetting any that are open."""
        self._graphs: DecodeGraphs | None = None
        self.store = KVStore(self.shape, sequences, capacity, self.device)
        self._free_slots = list(range(sequences))
        if self.device.is_cuda and isinstance(self.network, LlamaNetwork):
            self._graphs = DecodeGraphs(self.network, self.store)

    def open(self) -> Cached:
        # The lowest slot, since a padded batch pays for every slot below its highest.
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
        spans, keep = [], list[int]()
        tokens: list[int] = []
        for sequence, new_tokens, kept in feeds:
            if not 0 < len(new_tokens) <= self.store.capacity - sequence.length:
                raise ValueError(f"{len(new_tokens)} tokens do not fit after {sequence.length} cached ones")
            spans.append(Span(sequence.slot, sequence.length, len(new_tokens)))
            tokens += new_tokens
            keep += range(len(tokens) - kept, len(tokens))
        if self._graphs is not None and len(tokens) == len(keep) == len(feeds):
            logits = self._graphs.decode(spans, tokens)
        else:
            attention = StepAttention(self.store, spans)
            sent = torch.tensor(tokens + keep, pin_memory=self.device.is_cuda)
            sent = sent.to(self.device.torch_device, non_blocking=True)
            logits = self.network(sent[: len(tokens)], attention.positions, attention, sent[len(tokens) :])
        for feed in feeds:
            feed.sequence.length += len(feed.tokens)
        return logits.float()

    def weight_bytes(self) -> int | None:
        """What a step must read whatever its tokens. None for a mixture of experts, where it varies."""
        if any(parameter.dim() > 2 for parameter in self.network.parameters()):
            return None
        return sum(getattr(module, "weight_bytes", 0) for module in self.network.modules())


def kernel_names(network: nn.Module) -> str:
    return "+".join(sorted({getattr(module, "kernel", "") for module in network.modules()} - {""}))
