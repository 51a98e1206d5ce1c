"""A step's time from a rank's kernels and the engine's overheads."""

from inferlab.serving.overheads import Overheads
from inferlab.serving.work import StepTimer, Work
from inferlab.timings.catalog.layers import AttentionLayers
from inferlab.timings.polyline import Polyline


class CatalogTimer(StepTimer):
    def __init__(
        self,
        *,
        by_tokens: Polyline,
        by_logits: Polyline,
        by_shared_tokens: Polyline,
        attention: list[AttentionLayers],
        layers: int,
        operators: int,
        expert_layers: int,
        state_ms: float,
        overheads: Overheads,
        most_tokens: int,
    ) -> None:
        self._by_tokens, self._by_logits, self._by_shared_tokens = by_tokens, by_logits, by_shared_tokens
        self._attention, self._state_ms, self._most_tokens = attention, state_ms, most_tokens
        self._layers_ms, self._sample_ms = layers * overheads.layer_us / 1e3, overheads.sample_us / 1e3
        self._step_ms, self._sequence_ms = overheads.step_us / 1e3, overheads.sequence_us / 1e3
        self._admission_ms = overheads.admission_us / 1e3
        self._eager_ms = (operators * overheads.launch_us + expert_layers * overheads.expert_launch_us) / 1e3
        self._piecewise_ms, self._has_full_graphs = (
            layers * overheads.launch_us / 1e3,
            overheads.has_full_graphs,
        )
        self._has_graphs_with_prefills = overheads.has_graphs_with_prefills
        self._most_graph_tokens, self._is_async = overheads.most_graph_tokens, overheads.async_scheduling

    def ms(self, work: Work) -> float:
        gpu_ms = self._own_ms(work) + self._by_shared_tokens.at(work.tokens)
        return self._whole_ms(gpu_ms, self._host_ms(work), work.tokens, len(work.prefills))

    def together_ms(self, works: list[Work]) -> float:
        slowest_ms, host_ms, tokens, most_tokens, prefills = 0.0, 0.0, 0, 0, 0
        for work in works:
            slowest_ms = max(slowest_ms, self._own_ms(work))
            host_ms = max(host_ms, self._host_ms(work))
            tokens += work.tokens
            prefills += len(work.prefills)
            most_tokens = max(most_tokens, work.tokens)
        if most_tokens <= self._most_graph_tokens:  # all run the same graph, so each is padded to the largest
            tokens = len(works) * most_tokens
        return self._whole_ms(slowest_ms + self._by_shared_tokens.at(tokens), host_ms, most_tokens, prefills)

    def _own_ms(self, work: Work) -> float:
        """What a rank's GPU does apart from the others."""
        if not work.tokens:
            raise ValueError("A step needs a prefill or a decode.")
        if work.tokens > self._most_tokens:
            work.is_beyond = True
        head_ms = self._by_logits.at(work.logit_rows) if work.logit_rows else 0.0
        attention_ms = 0.0
        for layers in self._attention:
            attention_ms += layers.ms(work)
        sequences_ms = _sequences(work) * (self._sample_ms + self._state_ms)
        return self._layers_ms + self._by_tokens.at(work.tokens) + head_ms + sequences_ms + attention_ms

    def _host_ms(self, work: Work) -> float:
        return self._step_ms + _sequences(work) * self._sequence_ms + len(work.prefills) * self._admission_ms

    def _whole_ms(self, gpu_ms: float, host_ms: float, tokens: int, prefills: int) -> float:
        launching_ms = 0.0
        if tokens > self._most_graph_tokens or (prefills and not self._has_graphs_with_prefills):
            launching_ms = self._eager_ms
        elif prefills or not self._has_full_graphs:  # each layer's attention is launched between two graphs
            launching_ms = self._piecewise_ms
        if self._is_async:  # the host prepares the next step while the GPU runs this one
            return max(gpu_ms, host_ms + launching_ms)
        return host_ms + max(gpu_ms, launching_ms)


def _sequences(work: Work) -> int:
    return work.decode_count + len(work.drafts) + len(work.prefills)
