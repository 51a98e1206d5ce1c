"""One server on a simulated clock: the engine's scheduler picks each step, and a pricer times it."""

import math
from dataclasses import dataclass

from inferlab.pricing.pricer import StepPricer
from inferlab.scheduler.blocks import BlockPool
from inferlab.scheduler.prefix_cache import PrefixCache
from inferlab.scheduler.request import Request
from inferlab.scheduler.scheduler import Scheduler
from inferlab.simulator.decode_run import DecodeRun
from inferlab.simulator.settings import Server

UNLIMITED_BLOCKS = 2**60


@dataclass(slots=True, eq=False)
class Replayed(Request):
    arrival_s: float = math.nan
    scheduled_s: float = math.nan
    first_token_s: float = math.nan
    ended_s: float = math.nan
    replica: int | None = None
    rejected: str | None = None


@dataclass(slots=True)
class Second:
    time_s: float
    running: int
    waiting: int
    kv_blocks_used: int
    steps: int = 0
    tokens: int = 0


def _pool(server: Server) -> BlockPool:
    blocks = server.kv_blocks or UNLIMITED_BLOCKS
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
        self._only_decodes = False
        self._run: DecodeRun | None = None
        self._just_ended = 0

    def is_busy(self) -> bool:
        return bool(self.scheduler.running or self.scheduler.waiting)

    def load(self, now_s: float) -> int:
        """Requests that are not done at that moment, which may fall inside the last step."""
        self.advance(now_s)
        return len(self.scheduler) + (self._just_ended if self.clock_s > now_s else 0)

    def submit(self, request: Replayed, now_s: float) -> None:
        self.advance(now_s)
        self.clock_s = max(self.clock_s, now_s)
        if not self.scheduler.waiting:  # behind another that waits, it changes no step
            self._end_run()
        self.scheduler.add(request)

    def advance(self, until_s: float) -> None:
        """Run every step that begins before then."""
        while self.clock_s < until_s and self.is_busy():
            self.work(until_s)

    def work(self, until_s: float) -> list[Replayed]:
        """Run the next step, and any like it that begin before then. Return the requests that the last ended."""
        if self.clock_s >= self._next_second_s:
            self._end_run()
        elif self._run is None and self._only_decodes and not self._step_by_step:
            self._run = DecodeRun.start(self.scheduler, self._pricer)
        ended = self._decode(self._run, min(until_s, self._next_second_s)) if self._run else self._step()
        self._just_ended = len(ended)
        for request in ended:
            request.ended_s = self.clock_s
            self.scheduler.remove(request)
        if not self.scheduler.running:
            self._only_decodes = False
        return ended

    def _step(self) -> list[Replayed]:
        scheduler = self.scheduler
        # A prefill takes all that is left of the budget, so only the newest request can be in the middle of one.
        first_prefill = max(0, len(scheduler.running) - 1)
        batch = scheduler.schedule()
        if self.clock_s >= self._next_second_s:
            used = self.pool.total - self.pool.free
            second = Second(math.floor(self.clock_s), len(scheduler.running), len(scheduler.waiting), used)
            self.timeline.append(second)
            self._next_second_s = second.time_s + 1
        self._only_decodes = False
        if not batch.chunks:  # the first request gave up its blocks to none
            return []
        step, started_s = batch.step(), self.clock_s
        ms, is_beyond = self._pricer.cost(step)
        self.clock_s += ms / 1e3
        self._count(1, step.tokens(), is_beyond)
        advanced = scheduler.complete(batch)
        self._only_decodes = len(advanced) == len(scheduler.running)
        for request, _ in batch.chunks[first_prefill:]:
            if math.isnan(request.scheduled_s):
                request.scheduled_s = started_s
            if request.generated and math.isnan(request.first_token_s):
                request.first_token_s = self.clock_s
        return _finished(advanced)

    def _decode(self, run: DecodeRun, until_s: float) -> list[Replayed]:
        clock_s, most, steps, beyond = self.clock_s, run.steps_left, 0, 0
        for ms, is_beyond in run.costs:
            clock_s += ms / 1e3
            beyond += is_beyond
            steps += 1
            if steps == most or clock_s >= until_s:
                break
        self.clock_s = clock_s
        self._count(steps, steps * len(self.scheduler.running), beyond)
        run.steps_left -= steps
        run.steps_done += steps
        if run.steps_left:
            return []
        self._end_run()
        return _finished(self.scheduler.running)

    def _end_run(self) -> None:
        if self._run:
            self._run.settle(self.scheduler)
            self._run = None

    def _count(self, steps: int, tokens: int, beyond: int) -> None:
        self.steps += steps
        self.steps_beyond_range += beyond
        if self.timeline:
            self.timeline[-1].steps += steps
            self.timeline[-1].tokens += tokens


def _finished(requests: list[Replayed]) -> list[Replayed]:
    return [each for each in requests if each.length - each.prompt_tokens == each.max_new_tokens]
