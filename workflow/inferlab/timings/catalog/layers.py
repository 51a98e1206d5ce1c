"""The attention of a group of like layers, for any step."""

from inferlab.architecture.gpus import Gpu
from inferlab.serving.work import Work
from inferlab.timings.catalog.attention import KEY_TILE, Heads, decode_kernel, prefill_kernel
from inferlab.timings.polyline import Polyline

NO_WINDOW = 2**40
QUERY_TILE = 128  # a shorter chunk reads its cache for a whole tile of queries
# The GPUs on which vLLM runs FlashAttention 2 over a 16-bit cache, with their multiprocessors. In a step with a
# prefill it gives each decode a whole tile of queries, and does not split a long cache between multiprocessors.
FA2_PROCESSORS = {"a100_sxm": 108, "l40s": 142, "rtx_pro_6000_server": 188}
FA2_TILE = 64


class AttentionLayers:
    """A draft's verification reads its cache once, as a decode does."""

    def __init__(self, gpu: Gpu, heads: Heads, count: int, window: int | None, throttling: float = 0) -> None:
        """A prefill is all arithmetic, and takes that share longer than it was timed at."""
        self.count, self._window = count, window or NO_WINDOW
        self._read_window, self._prefill_calls = self._window + KEY_TILE - 1, count * (1 + throttling)
        self.decoding, self.prefilling = decode_kernel(gpu, heads, window or 0), prefill_kernel(gpu, heads)
        self._alone, self._most_tokens = self.decoding.alone, self.decoding.most_tokens
        self._together: list[Polyline | None] = []
        """By the number of sequences."""
        self._by_pairs, self._most_pairs = self.prefilling.ms, self.prefilling.most_pairs
        self._token_pairs = self.prefilling.token_pairs
        is_fa2 = gpu.kernels == "vllm" and heads.kv_bits == 16 and not heads.is_latent
        self._filling_queries = FA2_TILE * FA2_PROCESSORS.get(gpu.name, 0) / heads.queries if is_fa2 else 0
        """Fewer queries than this leave multiprocessors idle under FlashAttention 2. Otherwise 0."""

    def ms(self, work: Work) -> float:
        readers = work.decode_count + len(work.drafts)
        ms = self._decode_ms(work, readers) if readers else 0.0
        if not work.prefills:
            return ms
        pairs = self._prefill_pairs(work)
        if pairs > self._most_pairs:
            work.is_beyond = True
        ms += self._prefill_calls * self._by_pairs.at(pairs)
        if self._filling_queries:
            ms = max(ms, self.count * self._by_pairs.at(self._fa2_pairs(work, readers, pairs)))
        return ms

    def _decode_ms(self, work: Work, readers: int) -> float:
        """Each also reads its own new token."""
        total = _read_tokens(work, self._read_window) + readers
        if total > self._most_tokens:
            work.is_beyond = True
        longest = min(_longest_read(work), self._read_window) + 1
        return self.count * max(self._together_of(readers).at(total), self._alone.at(longest))

    def _together_of(self, readers: int) -> Polyline:
        while len(self._together) <= readers:
            self._together.append(None)
        curve = self._together[readers]
        if curve is None:
            self._together[readers] = curve = self.decoding.together(readers)
        return curve

    def _pairs_up_to(self, length: int) -> float:
        seen = min(length, self._window)
        return seen * (length - seen / 2.0)

    def _prefill_pairs(self, work: Work) -> float:
        """A chunk costs the pairs that its whole sequence has, less those that the cached part had."""
        pairs = 0.0
        for chunk in work.prefills:
            tokens, cached = chunk.scheduled, chunk.computed
            pairs += self._pairs_up_to(cached + tokens) - self._pairs_up_to(cached)
            pairs += tokens * self._token_pairs
            if tokens < QUERY_TILE:
                pairs += (QUERY_TILE - tokens) * min(cached, self._window)
        return pairs

    def _fa2_pairs(self, work: Work, readers: int, prefill_pairs: float) -> float:
        pairs = prefill_pairs + FA2_TILE * (_read_tokens(work, self._window) + readers * self._token_pairs)
        longest = _longest_read(work)
        for chunk in work.prefills:
            longest = max(longest, chunk.computed)
        return max(pairs, self._filling_queries * min(longest, self._window))


def _read_tokens(work: Work, window: int) -> int:
    total = work.decode_tokens_within(window)
    for draft in work.drafts:
        total += min(draft.computed + draft.scheduled - 1, window)
    return total


def _longest_read(work: Work) -> int:
    longest = work.longest_decode
    for draft in work.drafts:
        longest = max(longest, draft.computed + draft.scheduled - 1)
    return longest
