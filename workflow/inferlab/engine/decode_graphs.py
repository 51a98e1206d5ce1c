"""Decode steps of fixed shapes, captured as CUDA graphs so that a step is one launch."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from inferlab.engine.attention import PaddedDecodes, Span
from inferlab.engine.kv_store import KVStore

NARROWEST = 256


class DecodeGraphs:
    """A row for each slot. Slots and widths are rounded up to powers of two, to keep the graphs few.

    On a CPU the same fixed-shape step runs uncaptured, which is how its padding is tested.
    """

    def __init__(self, network: nn.Module, store: KVStore) -> None:
        self._network, self._store = network, store
        self._steps: dict[tuple[int, int], tuple[Tensor, Callable[[], Tensor]]] = {}
        self._pool = torch.cuda.graph_pool_handle() if store.device.is_cuda else None

    def decode(self, spans: Sequence[Span], tokens: Sequence[int]) -> Tensor:
        store = self._store
        slots = min(store.slots, 1 << max(span.slot for span in spans).bit_length())
        width = min(store.width, max(NARROWEST, 1 << max(span.cached for span in spans).bit_length()))
        if (slots, width) not in self._steps:
            self._steps[slots, width] = self._prepare(slots, width)
        inputs, run = self._steps[slots, width]
        token_of, position_of, slot_of = self._idle_rows(slots)
        for row, (span, token) in enumerate(zip(spans, tokens, strict=True)):
            token_of[span.slot], position_of[span.slot], slot_of[row] = token, span.cached, span.slot
        rows = torch.tensor([token_of, position_of, slot_of], pin_memory=store.device.is_cuda)
        inputs.copy_(rows, non_blocking=True)
        return run()[inputs[2, : len(spans)]]

    def _idle_rows(self, slots: int) -> list[list[int]]:
        # A slot that sits the step out writes to the spare position, so its cache stays whole.
        return [[0] * slots, [self._store.capacity] * slots, [0] * slots]

    def _prepare(self, slots: int, width: int) -> tuple[Tensor, Callable[[], Tensor]]:
        inputs = torch.tensor(self._idle_rows(slots), device=self._store.device.torch_device)

        def run() -> Tensor:
            attention = PaddedDecodes(self._store, inputs[1], width)
            everyone = torch.arange(slots, device=inputs.device)
            logits: Tensor = self._network(inputs[0], inputs[1], attention, everyone)
            return logits

        if not inputs.is_cuda:
            return inputs, run
        # Libraries set themselves up on a first call, which must happen outside the capture.
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            run()
        torch.cuda.current_stream().wait_stream(side)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=self._pool):
            logits = run()

        def replay() -> Tensor:
            graph.replay()
            return logits

        return inputs, replay
