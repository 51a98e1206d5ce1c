"""One server on a simulated clock: the engine's scheduler picks each step, and a pricer times it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from inferlab.serving.acceptance import Luck
from inferlab.serving.blocks import BlockPool
from inferlab.serving.decoders import Decoders
from inferlab.serving.prefix_cache import PrefixCache
from inferlab.serving.request import Request
from inferlab.serving.scheduler import Batch, Scheduler
from inferlab.serving.server import Server
from inferlab.step import Step
from inferlab.timings.pricer import Cost, StepPricer

UNLIMITED_BLOCKS = 2**60


@dataclass(slots=True, eq=False)
class Replayed(Request):
    arrival_s: float = math.nan
    scheduled_s: float = math.nan
    first_token_s: float = math.nan
    ended_s: float = math.nan
    replica: int | None = None
    rejected: str | None = None
    luck: Luck | None = None


@dataclass(slots=True)
class Second:
    time_s: float
    running: int
    waiting: int
    kv_blocks_used: int
    steps: int = 0
    tokens: int = 0


def _pool(server: Server) -> BlockPool:
    blocks = server.pool_blocks() or UNLIMITED_BLOCKS
    if server.prefix_caching:
        return PrefixCache(blocks, server.block_size, server.prefix_span_tokens)
    return BlockPool(blocks, server.block_size)


class Replica:
    def __init__(self, server: Server, pricer: StepPricer, keeps_timeline: bool, step_by_step: bool) -> None:
        """`step_by_step` switches off the fast path, which must never change a result."""
        self.pool = _pool(server)
        self.scheduler: Scheduler[Replayed] = Scheduler(
            server.max_num_seqs, server.max_num_batched_tokens, self.pool
        )
        self.clock_s = 0.0
        self.steps = 0
        self.steps_beyond_range = 0
        self.timeline: list[Second] = []
        self._pricer, self._step_by_step = pricer, step_by_step
        self._next_second_s = 0.0 if keeps_timeline else math.inf
        self._decoders: Decoders[Replayed] = Decoders(self.pool)
        self._decode_costs: Iterator[Cost] | None = None
        """Of the decoders' next steps, while nothing else runs."""
        self._just_ended = 0
        self._is_async, self._block_share = server.async_scheduling, server.cache.growing_share()
        self._too_late: list[Replayed] = []
        """Those that came after the next step had been scheduled."""

    def is_busy(self) -> bool:
        return bool(self._decoders or self.scheduler.waiting or self.scheduler.running or self._too_late)

    def load(self, now_s: float) -> int:
        """Requests that are not done at that moment, which may fall inside the last step."""
        self.advance(now_s)
        ending = self._just_ended if self.clock_s > now_s else 0
        return len(self.scheduler) + len(self._decoders) + len(self._too_late) + ending

    def submit(self, request: Replayed, now_s: float) -> None:
        self.advance(now_s)
        if self._is_async and self.clock_s > now_s:
            self._too_late.append(request)
        else:
            self.scheduler.add(request)
        self.clock_s = max(self.clock_s, now_s)

    def advance(self, until_s: float) -> None:
        """Run every step that begins before then."""
        while self.clock_s < until_s and self.is_busy():
            self.work(until_s)

    def work(self, until_s: float) -> list[Replayed]:
        """Run the next step, and any like it that begin before then. Return the requests that the last ended."""
        scheduler, decoders = self.scheduler, self._decoders
        preempted = self.make_room()
        only_decodes = decoders and not scheduler.running and not scheduler.can_admit(len(decoders))
        if only_decodes and not preempted and self.clock_s < self._next_second_s:
            last_s = self.clock_s if self._too_late else min(until_s, self._next_second_s)
            return self._finish(self._decode(last_s))
        batch, step = self.schedule(preempted)
        return self.complete(batch, step, self._pricer.cost(step) if step else None)

    def make_room(self) -> list[Replayed]:
        """For the decoders' next step. Return the requests that were preempted for it."""
        scheduler, decoders = self.scheduler, self._decoders
        preempted = []
        while not decoders.take_blocks():
            if not scheduler.running:
                scheduler.running.append(decoders.hand_back_newest())
            preempted.append(scheduler.preempt_newest())
        return preempted

    def schedule(self, preempted: list[Replayed]) -> tuple[Batch[Replayed], Step | None]:
        """There is no step when nothing can run yet."""
        scheduler, decoders = self.scheduler, self._decoders
        self._decode_costs = None
        batch = scheduler.schedule(beside=len(decoders), preempted=preempted)
        if self.clock_s >= self._next_second_s:
            running = len(scheduler.running) + len(decoders)
            used = round((self.pool.total - self.pool.free) * self._block_share)
            self.timeline.append(Second(math.floor(self.clock_s), running, len(scheduler.waiting), used))
            self._next_second_s = self.timeline[-1].time_s + 1
        return batch, batch.step(decoders.contexts()) if batch.chunks or decoders else None

    def complete(self, batch: Batch[Replayed], step: Step | None, cost: Cost | None) -> list[Replayed]:
        """A rank with no step of its own still waits out that of the others."""
        scheduler, decoders, started_s = self.scheduler, self._decoders, self.clock_s
        if cost:
            self.clock_s += cost[0] / 1e3
            self._count(1, step.tokens() if step else 0, cost[1])
        if step is None:
            return self._finish([])
        for request, _ in batch.chunks:
            if math.isnan(request.scheduled_s):
                request.scheduled_s = started_s
        ended = decoders.complete_step()
        drafted = {request: request.drafted(tokens) for request, tokens in batch.chunks if request.drafts}
        for request in scheduler.complete(batch):
            if request.luck:
                scheduler.accept(request, request.luck.accepted(drafted.get(request, 0)))
                request.drafts = request.luck.next_drafts(request.room_for_drafts())
            if request.generated == 1:
                request.first_token_s = self.clock_s
            if request.generated == request.max_new_tokens:
                scheduler.running.remove(request)
                ended.append(request)
            elif not self._step_by_step and not request.luck:
                scheduler.running.remove(request)
                decoders.add(request)
        return self._finish(ended)

    def _finish(self, ended: list[Replayed]) -> list[Replayed]:
        self._just_ended = len(ended)
        for request in ended:
            request.ended_s = self.clock_s
            self.pool.release(request)
        if self._too_late:
            self.scheduler.waiting += self._too_late
            self._too_late.clear()
        return ended

    def _decode(self, until_s: float) -> list[Replayed]:
        """The first step has its blocks."""
        decoders, batch = self._decoders, len(self._decoders)
        if self._decode_costs is None:
            self._decode_costs = self._pricer.decode_costs(decoders.contexts())
        clock_s, steps, beyond = self.clock_s, 0, 0
        for ms, is_beyond in self._decode_costs:
            clock_s += ms / 1e3
            beyond += is_beyond
            steps += 1
            ended = decoders.complete_step()
            if ended or clock_s >= until_s or not decoders.take_blocks():
                break
        self.clock_s = clock_s
        self._count(steps, steps * batch, beyond)
        if ended:
            self._decode_costs = None
        return ended

    def _count(self, steps: int, tokens: int, beyond: int) -> None:
        self.steps += steps
        self.steps_beyond_range += beyond
        if self.timeline:
            self.timeline[-1].steps += steps
            self.timeline[-1].tokens += tokens
