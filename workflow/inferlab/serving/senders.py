"""A load's rows, made into requests as they arrive."""

from collections.abc import Hashable

import numpy as np

from inferlab.serving.load import Load, Prefixes
from inferlab.serving.outcomes import view
from inferlab.serving.request import NO_PREFIX, Replayed
from inferlab.serving.server import SimulatedServer


class Senders:
    def __init__(self, load: Load, server: SimulatedServer) -> None:
        self.count = len(load)
        self.rejections = server.rejections(load.prompt_tokens, load.output_tokens)
        self._rejections, self._arrival_s = view(self.rejections), view(load.arrival_s)
        self._prompt_tokens, self._output_tokens = view(load.prompt_tokens), view(load.output_tokens)
        # An empty array stands for all zeros, which would take as much memory as any other values.
        none = np.zeros(0, np.int64)
        is_reserving, has_hits = server.cache.reserves(), server.prefix_caching
        reserved = server.reserved_blocks(load.prompt_tokens, load.output_tokens) if is_reserving else none
        self._reserved_blocks = view(reserved)
        self._stated_hits = view(load.stated_hits(server.shared_prefix_tokens) if has_hits else none)
        prefixes = load.prefixes if has_hits else None
        prefixes = prefixes or Prefixes(server.prefix_span_tokens, none, none, none, none, none)
        self._hashes, self._first = view(prefixes.hashes), view(prefixes.first)
        self._hash_count, self._common = view(prefixes.counts), view(prefixes.common)
        self._salts = view(prefixes.salts)
        self._hashes_a_span = server.prefix_span_tokens // prefixes.span_tokens

    def arrival_s(self, row: int) -> float:
        return self._arrival_s[row]  # type: ignore[no-any-return]

    def is_rejected(self, row: int) -> bool:
        return self._rejections[row] != 0  # type: ignore[no-any-return]

    def request(self, row: int) -> Replayed:
        request = Replayed(row, self._prompt_tokens[row], self._output_tokens[row], self._prefix(row))
        if len(self._reserved_blocks):
            request.reserved_blocks = self._reserved_blocks[row]
        if len(self._stated_hits):
            request.computed = request.prefix_hit_tokens = self._stated_hits[row]
        return request

    def _prefix(self, row: int) -> list[Hashable]:
        if not len(self._first):
            return NO_PREFIX
        prefix: list[Hashable] = []
        index = self._hashes_a_span - 1
        while index < self._hash_count[row]:
            salt = self._salts[row] if index >= self._common[row] else 0
            prefix.append(self._hashes[self._first[row] + index] ^ salt)
            index += self._hashes_a_span
        return prefix
