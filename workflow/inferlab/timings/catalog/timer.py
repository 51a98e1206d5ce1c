"""A step's time from a rank's kernels and the engine's overheads."""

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
        layers_ms: float,
        sequence_ms: float,
        eager_ms: float,
        large_step_factor: float,
        most_graph_tokens: int,
        most_tokens: int,
    ) -> None:
        self._by_tokens, self._by_logits, self._by_shared_tokens = by_tokens, by_logits, by_shared_tokens
        self._attention, self._layers_ms, self._sequence_ms = attention, layers_ms, sequence_ms
        self._eager_ms, self._large_step_factor = eager_ms, large_step_factor
        self._most_graph_tokens, self._most_tokens = most_graph_tokens, most_tokens

    def ms(self, work: Work) -> float:
        return self._whole_ms(self._own_ms(work) + self._by_shared_tokens.at(work.tokens), work.tokens)

    def together_ms(self, works: list[Work]) -> float:
        slowest_ms, tokens, most_tokens = 0.0, 0, 0
        for work in works:
            slowest_ms = max(slowest_ms, self._own_ms(work))
            tokens += work.tokens
            most_tokens = max(most_tokens, work.tokens)
        return self._whole_ms(slowest_ms + self._by_shared_tokens.at(tokens), most_tokens)

    def _own_ms(self, work: Work) -> float:
        """What a rank does apart from the others."""
        if not work.tokens:
            raise ValueError("A step needs a prefill or a decode.")
        if work.tokens > self._most_tokens:
            work.is_beyond = True
        sequences = work.decode_count + len(work.drafts) + len(work.prefills)
        head_ms = self._by_logits.at(work.logit_rows) if work.logit_rows else 0.0
        attention_ms = 0.0
        for layers in self._attention:
            attention_ms += layers.ms(work)
        fixed_ms = self._layers_ms + self._by_tokens.at(work.tokens) + head_ms + sequences * self._sequence_ms
        return fixed_ms + attention_ms

    def _whole_ms(self, ms: float, tokens: int) -> float:
        if tokens <= self._most_graph_tokens:
            return ms
        return max(ms * self._large_step_factor, self._eager_ms)
