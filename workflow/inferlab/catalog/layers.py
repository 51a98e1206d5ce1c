"""The attention of a group of like layers, for any step."""

import math
from collections.abc import Iterator, Sequence

from inferlab.architecture.gpus import Gpu
from inferlab.catalog.attention import Heads, decode_kernel, prefill_kernel
from inferlab.pricing.pricer import Cost
from inferlab.step import Chunk

QUERY_TILE = 128  # a shorter chunk reads its cache for a whole tile of queries


class AttentionLayers:
    def __init__(self, gpu: Gpu, heads: Heads, count: int, window: int | None) -> None:
        self.count, self._window = count, window
        self.decoding, self.prefilling = decode_kernel(gpu, heads), prefill_kernel(gpu, heads)

    def _pairs_up_to(self, length: int) -> float:
        seen = min(length, self._window or math.inf)
        return seen * (length - seen / 2)

    def prefill(self, chunks: Sequence[Chunk]) -> Cost:
        """A chunk costs the pairs that its whole sequence has, less those that the cached part had."""
        kernel, pairs = self.prefilling, 0.0
        for tokens, cached in chunks:
            pairs += (
                self._pairs_up_to(cached + tokens) - self._pairs_up_to(cached) + tokens * kernel.token_pairs
            )
            if tokens < QUERY_TILE:
                pairs += (QUERY_TILE - tokens) * min(cached, self._window or cached)
        return self.count * kernel.ms(pairs), pairs > kernel.most_pairs

    def decodes(self, contexts: Sequence[int]) -> Iterator[Cost]:
        """This step's, and then those of the same sequences, each a token longer than before."""
        window, kernel, layers = self._window, self.decoding, self.count
        together, alone, most = kernel.together(len(contexts)), kernel.alone, kernel.most_tokens
        if window is None:
            count = len(contexts)
            total, longest = sum(contexts) + count, max(contexts) + 1
            while True:
                yield layers * max(together(total), alone(longest)), total > most
                total += count
                longest += 1
        growing = sorted([context + 1 for context in contexts if context + 1 < window])
        total = sum(growing) + window * (len(contexts) - len(growing))
        longest, steps = max(contexts) + 1, 0
        while True:
            yield layers * max(together(total), alone(min(longest + steps, window))), total > most
            total += len(growing)
            steps += 1
            while growing and growing[-1] + steps >= window:
                growing.pop()
