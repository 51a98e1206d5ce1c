"""One server on a simulated clock: the engine's scheduler picks each step, and the cost model times it."""

import math
from dataclasses import dataclass

from inferlab.scheduler.blocks import BlockPool
from inferlab.scheduler.request import Request
from inferlab.scheduler.scheduler import Batch, Scheduler
from inferlab.studies.replay.pricing import Pricing
from inferlab.studies.replay.settings import Deployment

UNLIMITED_BLOCKS = 2**60


@dataclass(slots=True, eq=False)
class Replayed(Request):
    scheduled_s: float = math.nan
    first_token_s: float = math.nan
    ended_s: float = math.nan


@dataclass(slots=True)
class Second:
    time_s: float
    running: int
    waiting: int
    kv_blocks_used: int
    steps: int = 0
    tokens: int = 0


class Replica:
    def __init__(
        self, deployment: Deployment, kv_blocks: int | None, pricing: Pricing, step_by_step: bool
    ) -> None:
        """`step_by_step` switches off the fast path, which must never change a result."""
        self.pool = BlockPool(
            kv_blocks or UNLIMITED_BLOCKS,
            deployment.block_size,
            deployment.prefix_span_tokens,
            deployment.prefix_caching,
        )
        self.scheduler: Scheduler[Replayed] = Scheduler(
            deployment.max_num_seqs, deployment.max_num_batched_tokens, self.pool
        )
        self._pricing, self._step_by_step = pricing, step_by_step
        self.clock_s, self.steps_beyond_range, self._just_ended = 0.0, 0, 0
        self.timeline: list[Second] = []

    def load(self, now_s: float) -> int:
        """Requests that are not done at that moment, which may fall inside the last step."""
        self.advance(now_s)
        return len(self.scheduler) + (self._just_ended if self.clock_s > now_s else 0)

    def submit(self, request: Replayed, now_s: float) -> None:
        self.advance(now_s)
        self.clock_s = max(self.clock_s, now_s)
        self.scheduler.add(request)

    def advance(self, until_s: float) -> None:
        """Run every step that begins before then."""
        scheduler = self.scheduler
        while self.clock_s < until_s and (scheduler.running or scheduler.waiting):
            batch = scheduler.schedule()
            if not self.timeline or self.clock_s >= self.timeline[-1].time_s + 1:
                state = len(scheduler.running), len(scheduler.waiting), self.pool.total - self.pool.free
                self.timeline.append(Second(math.floor(self.clock_s), *state))
            ended = self._run(batch, min(until_s, self.timeline[-1].time_s + 1))
            self._just_ended = len(ended)
            for request in ended:
                request.ended_s = self.clock_s
                scheduler.remove(request)

    def _run(self, batch: Batch[Replayed], until_s: float) -> list[Replayed]:
        prefills, contexts, prefilling, logit_rows = [], [], [], 0
        for request, tokens in batch.chunks:
            if tokens == 1 and request.computed + 1 == request.length > request.prompt_tokens:
                contexts.append(request.computed)
            else:
                prefills.append((tokens, request.computed))
                prefilling.append(request)
                logit_rows += request.computed + tokens == request.length
        if not batch.chunks:  # the first request gave up its blocks to none
            return []
        is_steady = not prefills and not batch.preempted and len(contexts) == len(self.scheduler.running)
        if is_steady and not self._step_by_step:
            return self._decode_until(until_s, contexts)

        tokens = len(contexts) + sum([chunk for chunk, _ in prefills])
        dense_ms, dense_beyond = self._pricing.dense(tokens, logit_rows + len(contexts))
        ms, beyond = self._pricing.attention(prefills, len(contexts), sum(contexts), max(contexts, default=0))
        started_s = self.clock_s
        self.clock_s += (dense_ms + ms) / 1e3
        self._count(1, tokens, dense_beyond or beyond)
        advanced = self.scheduler.complete(batch)
        for request in prefilling:
            if math.isnan(request.scheduled_s):
                request.scheduled_s = started_s
            if request.length > request.prompt_tokens and math.isnan(request.first_token_s):
                request.first_token_s = self.clock_s
        return [each for each in advanced if each.length - each.prompt_tokens == each.max_new_tokens]

    def _decode_until(self, until_s: float, contexts: list[int]) -> list[Replayed]:
        """The scheduler would repeat this step until a request arrives, ends or finds no block."""
        running, count, total, longest = self.scheduler.running, len(contexts), sum(contexts), max(contexts)
        left = [each.prompt_tokens + each.max_new_tokens - each.length for each in running]
        most = soonest = min(left)
        if self.pool.free * self.pool.block_size < count * (soonest + self.pool.block_size):
            most = min(soonest, self.scheduler.repeats_with_room())
        dense_ms, dense_beyond = self._pricing.dense(count, count)
        decode, clock_s, steps, beyond = self._pricing.decode, self.clock_s, 0, 0
        while steps < most and clock_s < until_s:
            ms, is_beyond = decode(0, 0, count, total + steps * count, longest + steps)
            clock_s += (dense_ms + ms) / 1e3
            beyond += is_beyond
            steps += 1
        self.clock_s = clock_s
        self._count(steps, steps * count, steps if dense_beyond else beyond)
        self.scheduler.complete_decodes(steps)
        return (
            [each for each, due in zip(running, left, strict=True) if due == steps]
            if steps == soonest
            else []
        )

    def _count(self, steps: int, tokens: int, beyond: int) -> None:
        self.timeline[-1].steps += steps
        self.timeline[-1].tokens += tokens
        self.steps_beyond_range += beyond
