"""A load's rows, made into requests as they arrive."""

import numpy as np

from inferlab.serving.load import Load
from inferlab.serving.outcomes import view
from inferlab.serving.prefixes import Prefixes
from inferlab.serving.request import NO_ENDS, NO_PREFIX, Replayed
from inferlab.serving.server import SimulatedServer


class Senders:
    def __init__(self, load: Load, server: SimulatedServer, is_closed: bool = False) -> None:
        """In a closed loop, every turn of a session follows the answer before it."""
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
        prefixes = load.prefixes or Prefixes.none(0)
        self._hashes, self._ends, self._first = (
            view(prefixes.hashes),
            view(prefixes.ends),
            view(prefixes.first),
        )
        self._hash_count, self._common = view(prefixes.counts), view(prefixes.common)
        self._salts = view(prefixes.salts)
        self._even_ends = prefixes.even_ends()
        sessions = load.sessions
        next_turns = sessions.next_turns(is_closed) if sessions else none
        self.has_later_turns = bool((next_turns >= 0).any())
        follows = np.zeros(len(next_turns), np.int8)
        follows[next_turns[next_turns >= 0]] = 1
        self._sessions, self._next_turns = view(sessions.ids if sessions else none), view(next_turns)
        self._follows = view(follows)
        self._think_s = view(np.nan_to_num(sessions.think_s) if sessions else np.zeros(0))

    def arrival_s(self, row: int) -> float:
        return self._arrival_s[row]  # type: ignore[no-any-return]

    def is_rejected(self, row: int) -> bool:
        return self._rejections[row] != 0  # type: ignore[no-any-return]

    def follows_an_answer(self, row: int) -> bool:
        return self.has_later_turns and self._follows[row] != 0

    def next_turn(self, row: int) -> int:
        """The row that follows its answer, or -1."""
        return self._next_turns[row] if self.has_later_turns else -1

    def think_s(self, row: int) -> float:
        return self._think_s[row]  # type: ignore[no-any-return]

    def request(self, row: int) -> Replayed:
        request = Replayed(row, self._prompt_tokens[row], self._output_tokens[row], NO_PREFIX, NO_ENDS)
        if len(self._first):
            self._name_spans(request)
        if len(self._sessions):
            request.session = self._sessions[row]
        if len(self._reserved_blocks):
            request.reserved_blocks = self._reserved_blocks[row]
        if len(self._stated_hits):
            request.computed = request.prefix_hit_tokens = self._stated_hits[row]
        return request

    def _name_spans(self, request: Replayed) -> None:
        row, request.prefix = request.row, []
        first, count = self._first[row], self._hash_count[row]
        for index in range(count):
            salt = self._salts[row] if index >= self._common[row] else 0
            request.prefix.append(self._hashes[first + index] ^ salt)
        request.prefix_ends = self._even_ends or [self._ends[first + index] for index in range(count)]
