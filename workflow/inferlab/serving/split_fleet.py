"""A fleet with a pool that prefills and one that decodes, and the links between them."""

from collections import defaultdict
from functools import partial

import numpy as np

from inferlab.serving.fleet import Fleet
from inferlab.serving.outcomes import Outcomes
from inferlab.serving.pool import Pool
from inferlab.serving.replica import Replica
from inferlab.serving.request import Replayed
from inferlab.serving.senders import Senders
from inferlab.serving.server import Transfer

Held = tuple[Replica, Replayed]
"""A request, with the replica on which it holds blocks."""


class Ports:
    """The network ports of each rank. Transfers take them in turn, and so share their bandwidth."""

    def __init__(self, transfer: Transfer) -> None:
        self._transfer = transfer
        self._free_s: defaultdict[tuple[Replica, int], float] = defaultdict(float)

    def arrival_s(self, sender: Held, receiver: Held, tokens: float, ready_s: float) -> float:
        ends = (sender, self._transfer.sending_s), (receiver, self._transfer.receiving_s)
        done_s = ready_s
        for (replica, request), token_s in ends:
            port = replica, request.rank
            self._free_s[port] = max(self._free_s[port], ready_s) + tokens * token_s
            done_s = max(done_s, self._free_s[port])
        return done_s + self._transfer.latency_s


class SplitFleet(Fleet):
    def __init__(
        self, senders: Senders, pool: Pool, outcomes: Outcomes, prefill_senders: Senders, prefill_pool: Pool
    ) -> None:
        super().__init__(senders, pool, outcomes)
        assert pool.server.prefill
        self.prefill_pool, self._prefill_senders = prefill_pool, prefill_senders
        self._ports, self._is_decode_first = (
            Ports(pool.server.prefill.transfer),
            pool.server.order.decode_first,
        )
        self._chunk_tokens = prefill_pool.server.max_num_batched_tokens
        self._first_halves: dict[int, Held] = {}
        self._moved_tokens = outcomes.columns["moved_tokens"] = np.zeros(senders.count)

    def dispatch(self, row: int, now_s: float) -> None:
        if self._is_decode_first:
            self._send_to_decode(row, now_s)
        else:
            self._send_to_prefill(row, now_s)

    def _send_to_prefill(self, row: int, now_s: float) -> None:
        request = self._prefill_senders.request(row)
        request.max_new_tokens = 1
        self.watch(self.prefill_pool.send(request, now_s), self.prefill_pool)

    def _send_to_decode(self, row: int, now_s: float) -> None:
        request = self.senders.request(row)
        request.is_prefilled_elsewhere = True
        self.watch(self.pool.send(request, now_s), self.pool)

    def follow_up(self, replica: Replica, pool: Pool, ended: list[Replayed], now_s: float) -> None:
        if pool is self.prefill_pool:
            for request in ended:
                self.at(max(request.ended_s, now_s), partial(self._is_prefilled, (replica, request)))
            return
        super().follow_up(replica, pool, ended, now_s)
        for request in replica.placed:
            self.at(now_s, partial(self._is_placed, (replica, request)))
        replica.placed.clear()

    def _is_prefilled(self, sender: Held, now_s: float) -> None:
        row = sender[1].row
        if self._is_decode_first:
            self._push(sender, self._first_halves.pop(row), now_s)
        else:
            self._first_halves[row] = sender
            self._send_to_decode(row, now_s)

    def _is_placed(self, receiver: Held, now_s: float) -> None:
        row = receiver[1].row
        if self._is_decode_first:
            self._first_halves[row] = receiver
            self._send_to_prefill(row, now_s)
        else:
            self._move(self._first_halves.pop(row), receiver, self._missing_tokens(receiver[1]), now_s)

    def _missing_tokens(self, request: Replayed) -> float:
        tokens = self.pool.server.cache.moved_tokens(request.prompt_tokens, request.prefix_hit_tokens)
        self._moved_tokens[request.row] = tokens
        return tokens

    def _push(self, sender: Held, receiver: Held, now_s: float) -> None:
        """All before the prefill's last chunk set out while that ran."""
        prefilled, tokens = sender[1], self._missing_tokens(receiver[1])
        last_tokens = tokens
        if prefilled.scheduled < prefilled.prompt_tokens - prefilled.prefix_hit_tokens:
            last_tokens = tokens * prefilled.scheduled / prefilled.prompt_tokens
            columns, row = self.outcomes.columns, prefilled.row
            started_s = float(columns["arrival_s"][row] + columns["queued_s"][row])
            first_chunk_s = (now_s - started_s) * min(1, self._chunk_tokens / prefilled.prompt_tokens)
            self._ports.arrival_s(sender, receiver, tokens - last_tokens, started_s + first_chunk_s)
        self._move(sender, receiver, last_tokens, now_s)

    def _move(self, sender: Held, receiver: Held, tokens: float, now_s: float) -> None:
        self.at(
            self._ports.arrival_s(sender, receiver, tokens, now_s), partial(self._lands, sender, receiver)
        )

    def _lands(self, sender: Held, receiver: Held, now_s: float) -> None:
        sender[0].release(sender[1], now_s)
        self.watch(sender[0], self.prefill_pool)
        receiver[0].land(receiver[1], now_s)
        self.watch(receiver[0], self.pool)
