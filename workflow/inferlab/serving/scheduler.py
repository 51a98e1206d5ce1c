"""Continuous batching by vLLM's policy. The engine runs it on a real clock, and replay on a simulated one."""

from inferlab.serving.blocks import BlockPool
from inferlab.serving.decoders import Decoders
from inferlab.serving.limits import StepLimits
from inferlab.serving.request import Request
from inferlab.serving.waiting_line import WaitingLine
from inferlab.serving.work import Work


class Scheduler:
    def __init__(self, limits: StepLimits, pool: BlockPool) -> None:
        self.max_num_seqs, self.max_num_batched_tokens = limits.max_num_seqs, limits.max_num_batched_tokens
        self.max_tokens, self.chunks_prefills, self.pool = limits.max_tokens, limits.chunks_prefills, pool
        self.waiting = WaitingLine()
        self.running: list[Request] = []
        self.work = Work()
        self.decoders = Decoders(pool, self.work)
        """Older requests that a replay decodes together. Each takes a seat and a token."""
        self.incoming: list[Request] = []
        """Requests that hold blocks here, and wait for their keys and values from a prefill pool."""
        self.only_prefills = False
        """Of the step that is being scheduled."""
        self.batch: list[Request] = []
        """Those in the step that was last scheduled, each with its `scheduled` tokens."""
        self.preempted: list[Request] = []
        """Those that made room for that step."""
        self.has_lacked_memory = False

    def __len__(self) -> int:
        return self.waiting.count + len(self.running)

    def seated(self) -> int:
        return len(self.running) + self.decoders.count

    def can_ever_fit(self, request: Request) -> bool:
        # The last token is never fed back, so it needs no room.
        return self.pool.blocks_for(request.prompt_tokens + request.max_new_tokens - 1) <= self.pool.total

    def add(self, request: Request) -> None:
        if not self.can_ever_fit(request):
            raise ValueError("The request would not fit in the KV cache even alone.")
        self.waiting.append(request)

    def choose_kind_of_step(self) -> None:
        """Before `schedule`, a policy may set `only_prefills`."""

    def count_decode_steps(self, steps: int) -> None:
        """For a policy that changes as they pass."""

    def token_budget(self) -> int:
        return self.max_num_batched_tokens - self.decoders.count

    def schedule(self, may_admit: bool = True) -> list[Request]:
        """Running requests first, then waiting ones in order of arrival, within the token budget."""
        del self.batch[:], self.preempted[:]
        budget, pool = self.token_budget(), self.pool
        for request in self.running:  # preemption shortens this list from its end
            if budget <= 0:
                break
            if self.only_prefills and request.is_decoding():
                continue
            tokens = min(request.length - request.computed + request.drafts, budget)
            end = request.computed + tokens
            if end <= request.blocks * pool.block_size or self._make_room(request, end):
                if end <= request.prompt_tokens or (tokens > 1 and not request.drafts):
                    pool.offer(request, end)
                request.scheduled = tokens
                self.batch.append(request)
                budget -= tokens
        while budget > 0 and may_admit and not self.preempted and self.can_admit(budget):
            request = self.waiting.take_first()
            pool.admit(request)
            request.scheduled = min(request.length - request.computed, budget)
            pool.grow(request, request.computed + request.scheduled)
            pool.offer(request, request.computed + request.scheduled)
            self.running.append(request)
            self.batch.append(request)
            budget -= request.scheduled
        return self.batch

    def can_admit(self, budget: int) -> bool:
        """The first that waits."""
        if self.seated() >= self.max_num_seqs or not self.waiting.count:
            return False
        request = self.waiting.at(0)
        if not self.chunks_prefills:
            cached = max(request.computed, self.pool.cached_tokens(request))
            # One that was preempted may have outgrown the whole budget.
            if min(request.length - cached, self.max_num_batched_tokens) > budget:
                return False
        return self.has_room_for(request)

    def can_receive(self, request: Request) -> bool:
        """Whether it may take blocks for a prompt that another pool prefills. Preempted requests go first."""
        return not self.waiting.count and self.seated() < self.max_num_seqs and self.has_room_for(request)

    def has_room_for(self, request: Request) -> bool:
        if self.pool.can_admit(request):
            return True
        self.has_lacked_memory = True
        return False

    def _make_room(self, request: Request, tokens: int) -> bool:
        while not self.pool.grow(request, tokens):
            if self.preempt_newest() is request:
                return False
        return True

    def preempt_newest(self) -> Request:
        """It gives up its blocks, and is later computed again as far as they are gone."""
        victim, self.has_lacked_memory = self.running.pop(), True
        self.pool.preempt(victim)
        victim.preemptions += 1
        victim.drafts = 0
        self.waiting.insert(0, victim)
        self.preempted.append(victim)
        return victim

    def complete(self, request: Request) -> bool:
        """Count its part of the step as run, and say whether that gave it a token. No draft stands yet."""
        request.computed += request.scheduled
        if request.computed < request.length:
            return False
        request.computed = request.length
        request.length += 1
        return True

    def accept(self, request: Request, drafts: int) -> None:
        """After `complete`: that many of its drafts stand, and the others are rolled back."""
        request.computed += drafts
        request.length += drafts
        request.drafts = 0
        self.pool.roll_back(request)

    def hand_out(self, request: Request) -> None:
        """A running request, with its blocks, to a caller that goes on with it."""
        place = 0
        while self.running[place] is not request:
            place += 1
        self.running.pop(place)

    def remove(self, request: Request) -> None:
        """For a request that has finished, or whose client has gone."""
        if request.blocks:
            self.hand_out(request)
        else:
            self.waiting.remove(request)
        self.release(request)

    def release(self, request: Request) -> None:
        self.pool.release(request)

    def allowed_answer(self, request: Request) -> int:
        return max(self.max_tokens, request.max_new_tokens)
