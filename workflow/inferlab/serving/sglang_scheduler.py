"""SGLang's policy (`managers/scheduler.py` and `schedule_policy.py` in 0.5.14).

A step is a batch of prefills whenever one can be formed, and decodes wait meanwhile. A newcomer must leave room for a
share of what the running requests may still generate. That share falls while all goes well.
"""

from inferlab.serving.blocks import BlockPool
from inferlab.serving.limits import StepLimits
from inferlab.serving.request import Request
from inferlab.serving.scheduler import Scheduler

FIRST_SHARE, LAST_SHARE_FACTOR, DECAY_STEPS = 0.7, 0.14, 600  # environ.py
MOST_RESERVED_TOKENS, RETRACTION_TOKENS = 4096, 20
DATA_PARALLEL_CAUTION = 0.3  # server_args.py
RECEIVING_TOKENS = 512  # --num-reserved-decode-tokens
NO_BUDGET = 2**40


class SglangScheduler(Scheduler):
    def __init__(self, limits: StepLimits, pool: BlockPool) -> None:
        Scheduler.__init__(self, limits, pool)
        self._first_share = FIRST_SHARE * (DATA_PARALLEL_CAUTION if limits.ranks > 1 else 1)
        self._last_set_share = self._first_share
        self._steps_since = 0
        self._is_full = False
        """After a refusal for want of memory, it does not try again until a request has left."""

    def choose_kind_of_step(self) -> None:
        if not self.seated():
            self._last_set_share, self._steps_since, self._is_full = self._first_share, 0, False
        self.only_prefills = True
        for request in self.running:
            if not request.is_decoding():
                return
        self.only_prefills = self.can_admit(self.max_num_batched_tokens)

    def count_decode_steps(self, steps: int) -> None:
        self._steps_since += steps

    def token_budget(self) -> int:
        return self.max_num_batched_tokens if self.only_prefills else NO_BUDGET

    def can_admit(self, budget: int) -> bool:
        return self.only_prefills and not self._is_full and Scheduler.can_admit(self, budget)

    def can_receive(self, request: Request) -> bool:
        """Requests that wait for their keys and values take no seat."""
        others = self.seated() + len(self.incoming)
        spare_tokens = RECEIVING_TOKENS * (others + 1) if others else 0
        return not self.waiting.count and self._leaves(request, spare_tokens)

    def has_room_for(self, request: Request) -> bool:
        if not self.seated():  # it shortens an answer that could never fit
            return self._leaves(request, 0)
        if self.pool.can_admit(request, self.pool.blocks_for(MOST_RESERVED_TOKENS * (self.seated() + 1))):
            return True
        promised = 0
        for place in range(self.decoders.count):
            other = self.decoders.at(place)
            promised += self._promised(other, self.decoders.context_at(place) + 1)
        spare_tokens = self._promised(request, request.length)
        for running in self.running:
            if running.is_decoding():
                promised += self._promised(running, running.length)
            else:  # the newcomers of this batch count in full
                spare_tokens += self._promised(running, running.length)
        self._is_full = not self._leaves(request, spare_tokens + int(self._share() * promised))
        return not self._is_full

    def _promised(self, request: Request, length: int) -> int:
        return min(request.prompt_tokens + self.allowed_answer(request) - length, MOST_RESERVED_TOKENS)

    def _share(self) -> float:
        least = LAST_SHARE_FACTOR * self._first_share
        return max(
            least, self._last_set_share - self._steps_since * (self._first_share - least) / DECAY_STEPS
        )

    def _leaves(self, request: Request, spare_tokens: int) -> bool:
        if self.pool.can_admit(request, self.pool.blocks_for(spare_tokens)):
            return True
        self.has_lacked_memory = True
        return False

    def preempt_newest(self) -> Request:
        """A retraction. It has generated the fewest tokens, keeps none of them, and queues behind all that wait."""
        victim, self.has_lacked_memory = self.running.pop(), True
        self.release(victim)
        victim.preemptions += 1
        victim.drafts = 0
        self.waiting.append(victim)
        self.preempted.append(victim)
        generated = allowed = 0
        for place in range(self.decoders.count):
            other = self.decoders.at(place)
            generated += self.decoders.context_at(place) + 1 - other.prompt_tokens
            allowed += self.allowed_answer(other)
        for running in self.running:
            generated += running.length - running.prompt_tokens
            allowed += self.allowed_answer(running)
        self._last_set_share = min(1.0, (generated + RETRACTION_TOKENS * self.seated()) / (allowed + 1.0))
        self._steps_since = 0
        return victim

    def release(self, request: Request) -> None:
        self._is_full = False
        self.pool.release(request)
