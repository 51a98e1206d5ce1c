"""Steps in which every running request decodes and nothing else happens, which are most steps of a replay.

The scheduler would repeat such a step until a request arrives, ends or finds no block, so it is not asked.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from inferlab.pricing.pricer import Cost, StepPricer
from inferlab.scheduler.scheduler import Scheduler


@dataclass(slots=True)
class DecodeRun:
    costs: Iterator[Cost]
    steps_left: int
    steps_done: int = 0

    @classmethod
    def start(cls, scheduler: Scheduler[Any], pricer: StepPricer) -> "DecodeRun | None":
        """For a scheduler whose last step gave every running request a token."""
        running, pool = scheduler.running, scheduler.pool
        if len(running) < scheduler.max_num_batched_tokens and scheduler.can_admit():
            return None
        steps = min([each.prompt_tokens + each.max_new_tokens - each.length for each in running])
        if pool.free * pool.block_size < len(running) * (steps + pool.block_size):
            rounds, spare = divmod(pool.free, len(running))
            slack = sorted([each.blocks * pool.block_size - each.computed for each in running])
            steps = min(steps, rounds * pool.block_size + slack[spare])
        return cls(pricer.decode_costs([each.computed for each in running]), steps) if steps else None

    def settle(self, scheduler: Scheduler[Any]) -> None:
        """Give the requests the tokens and the blocks of the steps that were done."""
        steps, pool, size = self.steps_done, scheduler.pool, scheduler.pool.block_size
        for request in scheduler.running:
            request.computed += steps
            request.length += steps
            if request.computed > request.blocks * size:
                pool.grow(request, request.computed)
