"""The queue and the cache's use of some ranks, as someone sees them who asks at intervals.

An engine publishes them when a step ends, as they were after it last scheduled one. So during a long prefill they show
neither that request nor any that came since. The cache's use is taken anew only when the batch changes, so that steps
of the same decodes can be skipped.
"""

import math

from inferlab.serving.rank import Rank

NEVER_S = math.inf


class Reading:
    def __init__(self, waiting: int, running: int, kv_usage: float) -> None:
        self.waiting, self.running, self.kv_usage = waiting, running, kv_usage


IDLE = Reading(0, 0, 0.0)


class Gauges:
    def __init__(self, ranks: list[Rank], period_s: float) -> None:
        self._ranks, self._period_s = ranks, period_s
        self._seen = self._earlier = self._latest = IDLE
        self._latest_from_s = self._idle_from_s = self._next_asked_s = 0.0

    def read(self, now_s: float) -> Reading:
        """Every step that begins before then has run."""
        if now_s >= self._next_asked_s:
            asked_s = now_s // self._period_s * self._period_s
            self._next_asked_s = asked_s + self._period_s
            if self._idle_from_s <= asked_s:
                self._seen = IDLE
            else:
                self._seen = self._latest if self._latest_from_s <= asked_s else self._earlier
        return self._seen

    def step_begins(self, now_s: float, published_s: float) -> None:
        waiting = running = 0
        was_idle, has_prefills, usage = self._idle_from_s < NEVER_S, False, 0.0
        for rank in self._ranks:
            waiting += rank.waiting()
            running += rank.running()
            usage += 1 - 1.0 * rank.pool.free / rank.pool.total
            has_prefills = has_prefills or len(rank.work.prefills) > 0
        if was_idle or has_prefills or waiting != self._latest.waiting or running != self._latest.running:
            self.read(now_s)
            self._earlier = IDLE if was_idle else self._latest
            self._latest = Reading(waiting, running, usage / len(self._ranks))
            self._latest_from_s, self._idle_from_s = published_s, NEVER_S

    def step_ends(self, now_s: float) -> None:
        for rank in self._ranks:
            if rank.held:
                return
        self._idle_from_s = min(self._idle_from_s, now_s)
