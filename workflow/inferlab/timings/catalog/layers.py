"""The attention of a group of like layers, for any step."""

import math
from collections.abc import Iterator, Sequence

from inferlab.architecture.gpus import Gpu
from inferlab.step import Chunk
from inferlab.timings.catalog.attention import Heads, decode_kernel, prefill_kernel
from inferlab.timings.pricer import Cost

QUERY_TILE = 128  # a shorter chunk reads its cache for a whole tile of queries
KEY_TILE = 128  # a window that has begun to slide straddles one more tile of keys
# The GPUs on which vLLM runs FlashAttention 2 over a 16-bit cache, with their multiprocessors. In a step with a
# prefill it gives each decode a whole tile of queries, and does not split a long cache between multiprocessors.
FA2_PROCESSORS = {"a100_sxm": 108, "l40s": 142, "rtx_pro_6000_server": 188}
FA2_TILE = 64


class AttentionLayers:
    def __init__(self, gpu: Gpu, heads: Heads, count: int, window: int | None) -> None:
        self.count, self._window = count, window
        self.decoding, self.prefilling = decode_kernel(gpu, heads), prefill_kernel(gpu, heads)
        is_fa2 = heads.kv_bits == 16 and not heads.is_latent
        self._filling_queries = FA2_TILE * FA2_PROCESSORS.get(gpu.name, 0) / heads.queries if is_fa2 else 0
        """Fewer queries than this leave multiprocessors idle under FlashAttention 2. Otherwise 0."""

    def _pairs_up_to(self, length: int) -> float:
        seen = min(length, self._window or math.inf)
        return seen * (length - seen / 2)

    def _pairs(self, chunks: Sequence[Chunk]) -> float:
        """A chunk costs the pairs that its whole sequence has, less those that the cached part had."""
        pairs = 0.0
        for tokens, cached in chunks:
            pairs += self._pairs_up_to(cached + tokens) - self._pairs_up_to(cached)
            pairs += tokens * self.prefilling.token_pairs
            if tokens < QUERY_TILE:
                pairs += (QUERY_TILE - tokens) * min(cached, self._window or cached)
        return pairs

    def _fa2_pairs(self, chunks: Sequence[Chunk], contexts: Sequence[int], chunk_pairs: float) -> float:
        window = self._window or math.inf
        seen = [min(context, window) for context in contexts] if self._window else contexts
        pairs = chunk_pairs + FA2_TILE * (sum(seen) + len(seen) * self.prefilling.token_pairs)
        longest = max(max(seen, default=0), min(window, max([chunk.cached for chunk in chunks])))
        return max(pairs, self._filling_queries * longest)

    def cost(self, chunks: Sequence[Chunk], contexts: Sequence[int] = ()) -> Cost:
        """Of a step's prefills and decodes."""
        ms, is_beyond = self._decode(contexts) if contexts else (0.0, False)
        if not chunks:
            return ms, is_beyond
        kernel, pairs = self.prefilling, self._pairs(chunks)
        ms += self.count * kernel.ms(pairs)
        if self._filling_queries:
            ms = max(ms, self.count * kernel.ms(self._fa2_pairs(chunks, contexts, pairs)))
        return ms, is_beyond or pairs > kernel.most_pairs

    def _decode(self, contexts: Sequence[int]) -> Cost:
        if self._window:
            return next(self.decodes(contexts))
        kernel, total = self.decoding, sum(contexts) + len(contexts)
        ms = max(kernel.together(len(contexts))(total), kernel.alone(max(contexts) + 1))
        return self.count * ms, total > kernel.most_tokens

    def decodes(self, contexts: Sequence[int]) -> Iterator[Cost]:
        """This step's, and then those of the same sequences, each a token longer than before."""
        return self._windowed(contexts, self._window + KEY_TILE) if self._window else self._growing(contexts)

    def _growing(self, contexts: Sequence[int]) -> Iterator[Cost]:
        """Most of a replay is spent here, so a curve is looked up only where it bends."""
        kernel, layers, count = self.decoding, self.count, len(contexts)
        total, longest, most = sum(contexts) + count, max(contexts) + 1, kernel.most_tokens
        while True:
            base, slope, end = kernel.together(count).piece(total)
            alone_base, alone_slope, alone_end = kernel.alone.piece(longest)
            while total < end and longest < alone_end:
                together_ms, alone_ms = base + slope * total, alone_base + alone_slope * longest
                yield layers * (together_ms if together_ms > alone_ms else alone_ms), total > most
                total += count
                longest += 1

    def _windowed(self, contexts: Sequence[int], window: int) -> Iterator[Cost]:
        kernel, together = self.decoding, self.decoding.together(len(contexts))
        growing = sorted([context + 1 for context in contexts if context + 1 < window])
        total = sum(growing) + window * (len(contexts) - len(growing))
        longest, steps = max(contexts) + 1, 0
        while True:
            ms = max(together(total), kernel.alone(min(longest + steps, window)))
            yield self.count * ms, total > kernel.most_tokens
            total += len(growing)
            steps += 1
            while growing and growing[-1] + steps >= window:
                growing.pop()
