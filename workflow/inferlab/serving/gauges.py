"""The queue and the cache's use of some ranks, as someone sees them who asks at intervals.

An engine publishes them for the step that it has scheduled, so a request that came since is not among them. The
cache's use is taken anew only when the batch changes, so that steps of the same decodes can be skipped.
"""

import math

from inferlab.serving.rank import Rank

NEVER_S = math.inf


class Gauges:
    def __init__(self, ranks: list[Rank], period_s: float) -> None:
        self._ranks, self._period_s = ranks, period_s
        self.waiting = self.running = 0
        self.kv_usage = 0.0
        """From 0 to 1. All three are as of the last `refresh`."""
        self._true_waiting = self._true_running = 0
        self._true_kv_usage = 0.0
        self._idle_from_s = self._next_refresh_s = 0.0

    def refresh(self, now_s: float) -> None:
        """Every step that begins before then has run."""
        if now_s < self._next_refresh_s:
            return
        asked_s = now_s // self._period_s * self._period_s
        self._next_refresh_s = asked_s + self._period_s
        if self._idle_from_s <= asked_s:
            self.waiting, self.running, self.kv_usage = 0, 0, 0.0
        else:
            self.waiting, self.running = self._true_waiting, self._true_running
            self.kv_usage = self._true_kv_usage

    def step_begins(self, now_s: float) -> None:
        waiting = running = 0
        has_changed, usage = self._idle_from_s < NEVER_S, 0.0
        for rank in self._ranks:
            waiting += rank.waiting()
            running += rank.running()
            usage += 1 - 1.0 * rank.pool.free / rank.pool.total
            has_changed = has_changed or len(rank.work.prefills) > 0
        if has_changed or waiting != self._true_waiting or running != self._true_running:
            self.refresh(now_s)
            self._true_waiting, self._true_running = waiting, running
            self._true_kv_usage, self._idle_from_s = usage / len(self._ranks), NEVER_S

    def step_ends(self, now_s: float) -> None:
        for rank in self._ranks:
            if rank.held:
                return
        self._idle_from_s = min(self._idle_from_s, now_s)
