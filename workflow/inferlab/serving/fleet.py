"""A replay's clock: arrivals, and the events between them.

A replica runs only when a router or a request needs its state. Where the end of a request starts something, as in
a closed loop or before a hand-over, its steps are events too, so that nothing is learnt too late.
"""

import math
from collections.abc import Callable
from heapq import heappop, heappush
from typing import Any

from inferlab.serving.outcomes import Outcomes
from inferlab.serving.pool import Pool
from inferlab.serving.replica import Replica
from inferlab.serving.request import Replayed
from inferlab.serving.senders import Senders

NEVER_S = math.inf
# The order at one moment: a step that begins then sees the requests that arrive then.
ACTION, STEP = 0, 1


class Fleet:
    def __init__(self, senders: Senders, pool: Pool, outcomes: Outcomes) -> None:
        """Requests arrive at `pool`."""
        self._senders, self._pool, self._outcomes = senders, pool, outcomes
        self._events: list[tuple[float, int, int, Any, Any]] = []
        self._added = 0
        self._sent = 0
        self._is_closed = False
        self._awake_s: dict[Replica, float] = {}

    def at(self, time_s: float, action: Callable[[float], None]) -> None:
        """Call it at that moment, before any request that arrives then. It may call this again."""
        self._add(time_s, ACTION, action, None)

    def _add(self, time_s: float, phase: int, first: object, second: object) -> None:
        self._added += 1
        heappush(self._events, (time_s, phase, self._added, first, second))

    def run(self, users: int = 0) -> None:
        """Each request arrives at its time. Or `users` start at once, and each sends the next when its last ends."""
        self._is_closed = users > 0
        for _ in range(min(users, self._senders.count)):
            self.at(0.0, self._send_next)
        while not self._outcomes.has_failed:
            arrival_s = self._next_arrival_s()
            if self._events and self._events[0] < (arrival_s, STEP):
                self._run_event(arrival_s)
            elif arrival_s < NEVER_S:
                self._send_next(arrival_s)
            else:
                break
        for pool in self.pools():
            for replica in pool.replicas:
                replica.advance(NEVER_S)
        self._events.clear()

    def pools(self) -> list[Pool]:
        pools = [self._pool]
        while hand_over := pools[len(pools) - 1].hand_over:
            pools.append(hand_over.pool)
        return pools

    def _next_arrival_s(self) -> float:
        if self._is_closed or self._sent == self._senders.count:
            return NEVER_S
        return self._senders.arrival_s(self._sent)

    def _run_event(self, arrival_s: float) -> None:
        time_s, phase, _, first, second = heappop(self._events)
        if phase == STEP:
            self._wake(first, second, time_s, arrival_s)
        elif second is None:
            first(time_s)
        else:
            self._send(first, second, time_s)

    def _send_next(self, now_s: float) -> None:
        row = self._sent
        if row == self._senders.count:
            return
        self._sent += 1
        self._outcomes.arrives(row, now_s)
        if not self._senders.is_rejected(row):
            self._send(self._senders.request(row), self._pool, now_s)
            return
        self._outcomes.is_rejected(row)
        if self._is_closed:
            self.at(now_s, self._send_next)

    def _send(self, request: Replayed, pool: Pool, now_s: float) -> None:
        if pool.hand_over is not None:
            request.max_new_tokens = 1
        replica = pool.send(request, now_s)
        if self._is_closed or replica.hands_on:
            self._watch(replica, pool)

    def _watch(self, replica: Replica, pool: Pool) -> None:
        if replica.next_step_s < self._awake_s.get(replica, NEVER_S):
            self._awake_s[replica] = replica.next_step_s
            self._add(replica.next_step_s, STEP, replica, pool)

    def _wake(self, replica: Replica, pool: Pool, now_s: float, arrival_s: float) -> None:
        """It runs no further than the next event, which may send it a request."""
        if self._awake_s.get(replica) != now_s:  # a request came that was ready sooner
            return
        del self._awake_s[replica]
        replica.run_step(min(arrival_s, self._events[0][0] if self._events else NEVER_S))
        for request in replica.ended:
            if pool.hand_over is None:
                self.at(replica.answered_s(), self._send_next)
            else:
                handed = self._senders.request(request.row)
                handed.computed = handed.prompt_tokens - 1
                arrives_s = replica.clock_s + pool.hand_over.transfer_s(handed, replica.clock_s)
                self._add(arrives_s, ACTION, handed, pool.hand_over.pool)
        self._watch(replica, pool)
