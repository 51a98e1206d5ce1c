"""A pool's pods under an autoscaler: what Prometheus sees of them, and how they start and drain."""

from functools import partial
from typing import NamedTuple

from inferlab.serving.fleet import Fleet
from inferlab.serving.hpa import Hpa, Trigger
from inferlab.serving.replica import Replica
from inferlab.serving.scaling import Scaling

Pod = list[Replica]


class Sync(NamedTuple):
    """What the autoscaler read at one moment, and the pods after it had acted."""

    time_s: float
    value: float
    ready: int
    starting: int
    draining: int


class Autoscaler:
    def __init__(self, scaling: Scaling, fleet: Fleet) -> None:
        self._scaling, self._fleet, self._pool = scaling, fleet, fleet.pool
        self._hpa = Hpa(scaling.behavior, scaling.start_replicas)
        first, size = self._pool.serving, scaling.replicas_a_pod
        self._ready: list[Pod] = [first[place : place + size] for place in range(0, len(first), size)]
        self._starting: list[Pod] = []
        self._draining: list[Pod] = []
        self._value: float | None = None
        self._scrapes = 1
        self.syncs: list[Sync] = []
        fleet.at(0, self._tick)

    def _tick(self, now_s: float) -> None:
        """A sync comes before a scrape of the same moment, so it reads a sample as old as that can be."""
        own = self._scaling
        if now_s >= len(self.syncs) * own.sync_s:
            self._sync(now_s)
        if now_s >= self._scrapes * own.scrape_s:
            self._scrapes += 1
            self._value = sum(self._reading(pod, now_s) for pod in (*self._ready, *self._draining))
        if self._fleet.sent < self._fleet.senders.count:
            self._fleet.at(min(len(self.syncs) * own.sync_s, self._scrapes * own.scrape_s), self._tick)

    def _reading(self, pod: Pod, now_s: float) -> float:
        for replica in pod:
            replica.advance(now_s)
        ranks = [rank for replica in pod for rank in replica.ranks]
        if self._scaling.metric == "kv_cache":
            return sum(1 - rank.pool.free / rank.pool.total for rank in ranks) / len(ranks)
        return sum(rank.running() if self._scaling.metric == "running" else rank.waiting() for rank in ranks)

    def _sync(self, now_s: float) -> None:
        own = self._scaling
        if self._value is not None:
            triggers = [Trigger(self._value, own.target), Trigger(own.scheduled_minimum(now_s), 1)]
            self._resize(self._hpa.sync(now_s, triggers), now_s)
        self._draining = [pod for pod in self._draining if any(each.load(now_s) for each in pod)]
        pods = map(len, (self._ready, self._starting, self._draining))
        self.syncs.append(Sync(now_s, self._value or 0.0, *pods))

    def _resize(self, wanted: int, now_s: float) -> None:
        while len(self._ready) + len(self._starting) < wanted:
            pod = [self._pool.start(now_s) for _ in range(self._scaling.replicas_a_pod)]
            self._starting.append(pod)
            self._fleet.at(now_s + self._scaling.cold_start_s, partial(self._has_started, pod))
        while len(self._ready) + len(self._starting) > wanted:
            # A ReplicaSet removes pods that are not ready first, and then the newest.
            self._draining.append(pod := (self._starting or self._ready).pop())
            for replica in pod:
                self._pool.leave(replica, now_s)

    def _has_started(self, pod: Pod, now_s: float) -> None:
        if pod in self._starting:
            self._starting.remove(pod)
            self._ready.append(pod)
            self._pool.serving.extend(pod)
