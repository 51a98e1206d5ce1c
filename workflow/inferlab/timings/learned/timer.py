"""A step's time from costs that were fitted to requests."""

from collections.abc import Mapping

from inferlab.serving.work import Slice, StepTimer, Work
from inferlab.timings.polyline import Polyline


class LearnedTimer(StepTimer):
    def __init__(
        self,
        by_tokens: Polyline,
        costs: Mapping[str, float],
        most_sequences: float,
        most_tokens: float,
        longest: float,
    ) -> None:
        """`by_tokens` holds the step's own cost and all those that go by its tokens."""
        self._by_tokens = by_tokens
        self._decoding, self._decode, self._chunk = costs["decoding"], costs["decode"], costs["chunk"]
        self._attention, self._cached = costs["attention"], costs["cached"]
        self._most_sequences, self._most_tokens, self._longest = most_sequences, most_tokens, longest

    def ms(self, work: Work) -> float:
        if work.decode_count > self._most_sequences or work.tokens > self._most_tokens:
            work.is_beyond = True
        if work.longest_decode > self._longest:
            work.is_beyond = True
        ms = self._by_tokens.at(work.tokens) + self._cached * work.decode_tokens
        if work.decode_count or work.drafts:
            ms += self._decoding + self._decode * (work.decode_count + len(work.drafts))
        for chunk in work.prefills:
            ms += self._chunk + self._attention_ms(chunk, work)
        for chunk in work.drafts:
            ms += self._attention_ms(chunk, work)
        return ms

    def _attention_ms(self, chunk: Slice, work: Work) -> float:
        if chunk.computed + chunk.scheduled > self._longest:
            work.is_beyond = True
        pairs = chunk.scheduled * (chunk.computed + chunk.scheduled / 2.0)
        return self._attention * pairs + self._cached * chunk.computed
