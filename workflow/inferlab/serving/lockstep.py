"""A replica whose data-parallel ranks share its experts, and so begin and end every step together."""

from dataclasses import replace
from itertools import groupby
from operator import attrgetter

from inferlab.serving.replica import Replayed, Replica, Second
from inferlab.serving.server import Server
from inferlab.timings.pricer import StepPricer

WAITING_WEIGHT = 4  # vLLM's balancer counts a waiting request as this many running ones


class Lockstep:
    def __init__(self, server: Server, pricer: StepPricer, keeps_timeline: bool, step_by_step: bool) -> None:
        self.ranks = [Replica(server, pricer, keeps_timeline, step_by_step) for _ in range(server.ranks)]
        self._pricer = pricer

    @property
    def clock_s(self) -> float:
        return self.ranks[0].clock_s

    @property
    def steps(self) -> int:
        return self.ranks[0].steps

    @property
    def steps_beyond_range(self) -> int:
        return self.ranks[0].steps_beyond_range

    @property
    def timeline(self) -> list[Second]:
        """The sums over its ranks."""
        seconds = sorted((each for rank in self.ranks for each in rank.timeline), key=attrgetter("time_s"))
        summed = []
        for _, group in groupby(seconds, attrgetter("time_s")):
            alike = list(group)
            names = ("running", "waiting", "kv_blocks_used", "tokens")
            summed.append(replace(alike[0], **{name: sum(map(attrgetter(name), alike)) for name in names}))
        return summed

    def is_busy(self) -> bool:
        return any(map(Replica.is_busy, self.ranks))

    def load(self, now_s: float) -> int:
        self.advance(now_s)
        return sum([rank.load(now_s) for rank in self.ranks])

    def submit(self, request: Replayed, now_s: float) -> None:
        def burden(rank: Replica) -> int:
            return rank.load(now_s) + (WAITING_WEIGHT - 1) * len(rank.scheduler.waiting)

        self.advance(now_s)
        min(self.ranks, key=burden).submit(request, now_s)
        for rank in self.ranks:
            rank.clock_s = max(rank.clock_s, now_s)

    def advance(self, until_s: float) -> None:
        while self.clock_s < until_s and self.is_busy():
            self.work(until_s)

    def work(self, until_s: float) -> list[Replayed]:
        """One step, whatever the time."""
        scheduled = [rank.schedule(rank.make_room()) for rank in self.ranks]
        steps = [step for _, step in scheduled if step]
        cost = self._pricer.cost_together(steps) if steps else None
        return [
            request
            for rank, (batch, step) in zip(self.ranks, scheduled, strict=True)
            for request in rank.complete(batch, step, cost)
        ]
