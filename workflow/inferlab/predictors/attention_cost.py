"""What the attention of a group of like layers costs in any step, from its fits for the three kinds."""

from collections.abc import Callable

from inferlab.predictors.scalar import Scalar
from inferlab.serving.work import Slice, Work

NO_WINDOW = 2**40


class AttentionGroup:
    def __init__(
        self, function: Callable[[str], Scalar], window: int | None, bounds_mixed_steps: bool
    ) -> None:
        """`function` gives the fit of a kind, for all the layers together."""
        self._prefill, self._decode, self._mixed = function("prefill"), function("decode"), function("mixed")
        self._most_cached, self._bounds_mixed_steps = (window or NO_WINDOW) - 1, bounds_mixed_steps
        self._launch_ms = self._prefill.ms(1, 0, 0, 0, 0)
        self.other_prefills_ms = 0.0
        """Of the last mixed step: what was priced as prefills, beside the one that such a step was timed with."""

    def ms(self, work: Work) -> float:
        chunks, count = work.prefills, work.decode_count
        total, longest = work.decode_tokens_within(self._most_cached), work.longest_decode
        if work.drafts:
            # They are verified side by side and each reads its cache once, as the decodes of a mixed step do.
            # The longest stands for its prefill.
            verified = Slice(work.drafts[0].scheduled, work.drafts[0].computed)
            for index in range(1, len(work.drafts)):
                draft = work.drafts[index]
                shorter = min(draft.computed, verified.computed)
                verified.scheduled = max(verified.scheduled, draft.scheduled)
                verified.computed = max(verified.computed, draft.computed)
                count, total, longest = (
                    count + 1,
                    total + min(shorter, self._most_cached),
                    max(longest, shorter),
                )
            chunks = [*chunks, verified]
        longest = min(longest, self._most_cached)
        if chunks:
            return self._with_prefills_ms(chunks, count, total, longest, work)
        ms = self._decode.ms(0, 0, count, total, longest)
        if self._decode.is_beyond:
            work.is_beyond = True
        return ms

    def _alone_ms(self, chunk: Slice) -> float:
        return self._prefill.ms(chunk.scheduled, min(chunk.computed, self._most_cached), 0, 0, 0)

    def _with_prefills_ms(
        self, chunks: list[Slice], count: int, total: int, longest: int, work: Work
    ) -> float:
        prefills_ms, prefills_beyond = 0.0, 0
        for chunk in chunks:
            prefills_ms += self._alone_ms(chunk)
            prefills_beyond += 1 if self._prefill.is_beyond else 0
        prefills_ms -= (len(chunks) - 1) * self._launch_ms  # the prefills of a step share one launch
        if not count:
            work.is_beyond = work.is_beyond or prefills_beyond > 0
            return prefills_ms

        # Mixed steps are timed with one prefill. The step is as dear as it would be with any of them as that one.
        chosen_ms, highest, is_beyond = 0.0, -1.0, False
        for chunk in chunks:
            cached = min(chunk.computed, self._most_cached)
            others_ms = prefills_ms - self._alone_ms(chunk) if len(chunks) > 1 else 0.0
            ms = self._mixed.ms(chunk.scheduled, cached, count, total, longest) + others_ms
            merit = ms if self._bounds_mixed_steps else chunk.scheduled * (cached + chunk.scheduled / 2.0)
            if merit > highest:
                chosen_ms, highest, self.other_prefills_ms = ms, merit, others_ms
                is_beyond = self._mixed.is_beyond or prefills_beyond > (1 if self._prefill.is_beyond else 0)
        work.is_beyond = work.is_beyond or is_beyond
        if not self._bounds_mixed_steps:
            return chosen_ms
        return max(chosen_ms, prefills_ms, self._decode.ms(0, 0, count, total, longest))
