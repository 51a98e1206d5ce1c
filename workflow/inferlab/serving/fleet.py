"""A replay's clock: arrivals, and the events between them.

A replica runs only when a router or a request needs its state. Where the end of a request starts something, as in
a closed loop, a session or a hand-over, the replica is watched: it is woken for each step that may do so.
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


class Watch:
    def __init__(self, replica: Replica, pool: Pool) -> None:
        self.replica, self.pool, self.ended = replica, pool, replica.end_log()
        self.wake_s = NEVER_S


class Fleet:
    def __init__(self, senders: Senders, pool: Pool, outcomes: Outcomes) -> None:
        self.senders, self.pool, self.outcomes = senders, pool, outcomes
        self._events: list[tuple[float, int, int, Any, Any]] = []
        self._added = 0
        self.sent = 0
        self._next_row = 0
        self._is_closed = False
        self._watches: dict[Replica, Watch] = {}

    def at(self, time_s: float, action: Callable[[float], None]) -> None:
        """Call it at that moment, before any request that arrives then. It may call this again."""
        self._add(time_s, ACTION, action, None)

    def _add(self, time_s: float, phase: int, first: object, second: object) -> None:
        self._added += 1
        heappush(self._events, (time_s, phase, self._added, first, second))

    def run(self, users: int = 0) -> None:
        """Each request arrives at its time. Or `users` start at once, and each sends the next when its last ends."""
        self._is_closed = users > 0
        self._skip_later_turns()
        for _ in range(min(users, self.senders.count)):
            self.at(0.0, self._send_next)
        while not self.outcomes.has_failed:
            arrival_s = self._next_arrival_s()
            if self._events and self._events[0] < (arrival_s, STEP):
                self._run_event()
            elif arrival_s < NEVER_S:
                self._send_next(arrival_s)
            else:
                break
        for replica in self.pool.replicas:
            replica.advance(NEVER_S)
        self._events.clear()

    def _next_arrival_s(self) -> float:
        if self._is_closed or self._next_row == self.senders.count:
            return NEVER_S
        return self.senders.arrival_s(self._next_row)

    def _run_event(self) -> None:
        time_s, phase, _, first, second = heappop(self._events)
        if phase == STEP:
            self._wake(first, time_s)
        elif second is None:
            first(time_s)
        else:
            self._send(second, time_s)

    def _skip_later_turns(self) -> None:
        while self._next_row < self.senders.count and self.senders.follows_an_answer(self._next_row):
            self._next_row += 1

    def _send_next(self, now_s: float) -> None:
        row = self._next_row
        if row < self.senders.count:
            self._next_row += 1
            self._skip_later_turns()
            self._send(row, now_s)

    def _send(self, row: int, now_s: float) -> None:
        self.sent += 1
        self.outcomes.arrives(row, now_s)
        if self.senders.is_rejected(row):
            self.outcomes.is_rejected(row)
            self.is_answered(row, now_s)
        else:
            self.dispatch(row, now_s)

    def dispatch(self, row: int, now_s: float) -> None:
        replica = self.pool.send(self.senders.request(row), now_s)
        if self._is_closed or self.senders.has_later_turns:
            self.watch(replica, self.pool)

    def is_answered(self, row: int, now_s: float) -> None:
        next_turn = self.senders.next_turn(row)
        if next_turn >= 0:
            self._add(now_s + self.senders.think_s(next_turn), ACTION, None, next_turn)
        elif self._is_closed:
            self.at(now_s, self._send_next)

    def watch(self, replica: Replica, pool: Pool) -> None:
        """After anything that may have given it work."""
        watch = self._watches.get(replica)
        if watch is None:
            watch = self._watches[replica] = Watch(replica, pool)
        wake_s = replica.quiet_until_s()
        if wake_s < watch.wake_s:
            watch.wake_s = wake_s
            self._add(wake_s, STEP, watch, None)

    def _wake(self, watch: Watch, now_s: float) -> None:
        if watch.wake_s != now_s:  # something came that needed it sooner
            return
        replica, watch.wake_s = watch.replica, NEVER_S
        replica.advance(now_s)
        if replica.next_step_s == now_s:
            replica.run_step(now_s)
        if watch.ended or replica.placed:
            self.follow_up(replica, watch.pool, watch.ended, now_s)
            watch.ended.clear()
        self.watch(replica, watch.pool)

    def follow_up(self, replica: Replica, pool: Pool, ended: list[Replayed], now_s: float) -> None:
        """On the step that began then."""
        for request in ended:
            self.is_answered(request.row, max(request.ended_s, now_s))
