"""The prefix cache, which keeps runs of blocks, against one that keeps every block as vLLM's block pool does."""

import random

import pytest

from inferlab.serving.blocks import BlockPool
from inferlab.serving.limits import StepLimits
from inferlab.serving.prefix_cache import PrefixCache
from inferlab.serving.request import Request
from inferlab.serving.scheduler import Scheduler

ENDS = [512, 1024]


class EveryBlock(BlockPool):
    def __init__(self, total, block_size, span_tokens):
        self.total, self.block_size, self.span_blocks = total, block_size, span_tokens // block_size
        self.queue, self.users, self.contents, self.owned = list(range(total)), [0] * total, {}, {}

    @property
    def free(self):
        return len(self.queue)

    def content(self, request, index):
        span = index // self.span_blocks
        return (request.prefix[span] if span < len(request.prefix) else request), index

    def hits(self, request):
        blocks = {content: block for block, content in self.contents.items()}
        hits = []
        while (
            len(hits) < (request.length - 1) // self.block_size and self.content(request, len(hits)) in blocks
        ):
            hits.append(blocks[self.content(request, len(hits))])
        return hits

    def can_admit(self, request, spare_blocks=0):
        return (
            self.blocks_for(request.length) - sum(self.users[each] > 0 for each in self.hits(request))
            <= self.free
        )

    def admit(self, request):
        self.owned[request] = hits = self.hits(request)
        self.queue = [block for block in self.queue if block not in hits]
        for block in hits:
            self.users[block] += 1
        request.blocks, request.computed = len(hits), len(hits) * self.block_size

    def grow(self, request, tokens):
        if self.blocks_for(tokens) - request.blocks > self.free:
            return False
        while request.blocks < self.blocks_for(tokens):
            self.owned[request].append(block := self.queue.pop(0))
            self.contents.pop(block, None)
            self.users[block] = 1
            request.blocks += 1
        return True

    def offer(self, request, tokens):
        for index in range(tokens // self.block_size):
            self.contents[self.owned[request][index]] = self.content(request, index)

    def release(self, request):
        self.offer(request, request.computed)
        for block in reversed(self.owned.pop(request)):
            self.users[block] -= 1
            if not self.users[block]:
                self.queue.append(block)
        request.blocks = request.computed = 0


def steps_of(requests, pool, seqs=128, budget=8192):
    """For each step, the place of each request in it, its cached tokens and its new ones."""
    scheduler, steps = Scheduler(StepLimits(seqs, budget), pool), []
    for request in requests:
        scheduler.add(request)
    while len(scheduler):
        batch = scheduler.schedule()
        steps.append([(requests.index(each), each.computed, each.scheduled) for each in batch])
        for request in batch:
            if scheduler.complete(request) and request.generated == request.max_new_tokens:
                scheduler.remove(request)
    assert pool.free == pool.total
    return steps


def test_requests_of_one_step_share_the_blocks_that_the_first_allocates():
    requests = [Request(1100, 1, [1, 2], ENDS) for _ in range(4)]
    (step,) = steps_of(requests, PrefixCache(1000, 16))
    assert [tokens for _, _, tokens in step] == [1100, 76, 76, 76]


@pytest.mark.parametrize(("between", "hit_tokens"), [(0, 512), (2, 512), (3, 64), (10, 0)])
def test_requests_without_hashes_evict_a_prefix_from_its_tail(between, hit_tokens):
    """Of 100 blocks, 67 were never used and the first request's last is part-filled. Each other takes 32."""
    requests = [
        Request(520, 1, [1], ENDS),
        *(Request(500, 1) for _ in range(between)),
        Request(520, 1, [1], ENDS),
    ]
    steps_of(requests, PrefixCache(100, 16), seqs=1)
    assert requests[-1].prefix_hit_tokens == hit_tokens


def test_a_prompt_that_is_cached_whole_computes_its_last_block_again():
    requests = [Request(1024, 1, [1, 2], ENDS), Request(1024, 1, [1, 2], ENDS)]
    assert steps_of(requests, PrefixCache(100, 16), seqs=1)[1] == [(1, 1008, 16)]


def test_every_step_is_that_of_a_pool_of_single_blocks():
    preemptions = partial_hits = 0
    for seed in range(150):
        rng, shapes = random.Random(seed), []
        for _ in range(rng.randint(2, 25)):
            spans, path = rng.randint(0, 3), [rng.randint(0, 1) for _ in range(3)]
            prefix = [(*path[: span + 1],) for span in range(spans)] if rng.random() < 0.8 else []
            shapes.append((12 * spans + rng.randint(1, 11), rng.randint(1, 25), prefix, [12, 24, 36]))
        blocks, limits = rng.randint(18, 45), (rng.randint(1, 6), rng.randint(6, 60))
        ours, theirs = ([Request(*shape) for shape in shapes] for _ in range(2))
        assert steps_of(ours, PrefixCache(blocks, 4), *limits) == steps_of(
            theirs, EveryBlock(blocks, 4, 12), *limits
        )
        preemptions += sum(each.preemptions for each in ours)
        partial_hits += sum(each.prefix_hit_tokens % 12 > 0 for each in ours)
    assert preemptions > 100 and partial_hits > 20
