"""Continuous batching by vLLM's policy. The engine runs it on a real clock, and replay on a simulated one."""

from collections import deque
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

from inferlab.serving.blocks import BlockPool
from inferlab.serving.request import Request
from inferlab.step import Chunk, Step

R = TypeVar("R", bound=Request)


class Batch(NamedTuple, Generic[R]):
    chunks: list[tuple[R, int]]
    """Each request in the step, and how many of its tokens run."""
    preempted: list[R]

    def step(self, decodes: list[int]) -> Step:
        """Before it is completed. `decodes` are the contexts of those that run beside it, and gain its own."""
        prefills, drafts, logit_rows = [], [], 0
        for request, tokens in self.chunks:
            cached = request.computed
            if not request.is_decoding():
                prefills.append(Chunk(tokens=tokens, cached=cached))
                if cached + tokens == request.length:
                    logit_rows += 1
            elif tokens == 1:
                decodes.append(cached)
            else:
                drafts.append(Chunk(tokens=tokens, cached=cached))
                logit_rows += tokens
        return Step(prefills=prefills, decodes=decodes, drafts=drafts, logit_rows=logit_rows + len(decodes))


class Scheduler(Generic[R]):
    def __init__(self, max_num_seqs: int, max_num_batched_tokens: int, pool: BlockPool) -> None:
        self.max_num_seqs, self.max_num_batched_tokens, self.pool = max_num_seqs, max_num_batched_tokens, pool
        self.waiting: deque[R] = deque()
        self.running: list[R] = []

    def __len__(self) -> int:
        return len(self.waiting) + len(self.running)

    def can_ever_fit(self, request: R) -> bool:
        # The last token is never fed back, so it needs no room.
        return self.pool.blocks_for(request.prompt_tokens + request.max_new_tokens - 1) <= self.pool.total

    def add(self, request: R) -> None:
        if not self.can_ever_fit(request):
            raise ValueError("The request would not fit in the KV cache even alone.")
        self.waiting.append(request)

    def schedule(self, beside: int = 0, preempted: Sequence[R] = ()) -> Batch[R]:
        """Running requests first, then waiting ones in order of arrival, within the token budget.

        `beside` counts older requests that the caller decodes itself. Each takes a seat and a token.
        `preempted` are those that have already made room for them.
        """
        batch: Batch[R] = Batch([], list(preempted))
        budget, pool, chunks = self.max_num_batched_tokens - beside, self.pool, batch.chunks
        block_size = pool.block_size
        for request in self.running:  # preemption shortens this list from its end
            if not budget:
                break
            tokens = min(request.length - request.computed + request.drafts, budget)
            end = request.computed + tokens
            if end <= request.blocks * block_size or self._make_room(request, end, batch.preempted):
                if end <= request.prompt_tokens or (tokens > 1 and not request.drafts):
                    pool.offer(request, end)
                chunks.append((request, tokens))
                budget -= tokens
        while budget and not batch.preempted and self.can_admit(beside):
            request = self.waiting.popleft()
            pool.admit(request)
            tokens = min(request.length - request.computed, budget)
            pool.grow(request, request.computed + tokens)
            pool.offer(request, request.computed + tokens)
            self.running.append(request)
            chunks.append((request, tokens))
            budget -= tokens
        return batch

    def can_admit(self, beside: int = 0) -> bool:
        has_seat = len(self.running) + beside < self.max_num_seqs
        return has_seat and bool(self.waiting) and self.pool.can_admit(self.waiting[0])

    def _make_room(self, request: R, tokens: int, preempted: list[R]) -> bool:
        while not self.pool.grow(request, tokens):
            preempted.append(self.preempt_newest())
            if preempted[-1] is request:
                return False
        return True

    def preempt_newest(self) -> R:
        """It gives up its blocks, and is later computed again as far as they are gone."""
        victim = self.running.pop()
        self.pool.preempt(victim)
        victim.preemptions += 1
        victim.drafts = 0
        self.waiting.appendleft(victim)
        return victim

    def complete(self, batch: Batch[R]) -> list[R]:
        """Count the step as run, and return the requests that it gave a token. No draft stands yet."""
        advanced = []
        for request, tokens in batch.chunks:
            request.computed += tokens
            if request.computed >= request.length:
                request.computed = request.length
                request.length += 1
                advanced.append(request)
        return advanced

    def accept(self, request: R, drafts: int) -> None:
        """After `complete`: that many of its drafts stand, and the others are rolled back."""
        request.computed += drafts
        request.length += drafts
        request.drafts = 0
        self.pool.roll_back(request)

    def remove(self, request: R) -> None:
        """For a request that has finished, or whose client has gone."""
        (self.running if request.blocks else self.waiting).remove(request)
        self.pool.release(request)
