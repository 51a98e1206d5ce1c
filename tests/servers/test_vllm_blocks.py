"""The scheduler's blocks and prefix hits, call by call, against vLLM's own KVCacheManager."""

import json
import random
import subprocess
from pathlib import Path

import pytest

from inferlab.serving.limits import StepLimits
from inferlab.serving.prefix_cache import PrefixCache
from inferlab.serving.request import Request
from inferlab.serving.scheduler import Scheduler
from real_servers import PROGRAMS, VLLM_ENVIRONMENT, needs

pytestmark = needs("vllm")
BLOCK, SPAN, SEEDS = 4, 12, 200


class Recorded(PrefixCache):
    def __init__(self, total, requests):
        super().__init__(total, BLOCK)
        self.requests, self.calls, self.answers, self.admitted = requests, [], [], None

    def note(self, kind, request, tokens=0, hit_tokens=0, fits=True):
        index = self.requests.index(request)
        self.calls.append({"kind": kind, "request": index, "length": request.length, "tokens": tokens})
        self.answers.append({"hit_tokens": hit_tokens, "fits": fits, "free": self.free})

    def admit(self, request):
        super().admit(request)
        self.admitted = request

    def grow(self, request, tokens):
        fits = super().grow(request, tokens)
        if self.admitted is request:
            self.note("admit", request, tokens, request.computed, fits)
        else:
            self.note("grow", request, tokens, fits=fits)
        self.admitted = None
        return fits

    def _free(self, request, findable_blocks):
        computed = request.computed
        super()._free(request, findable_blocks)
        self.note("free", request, computed)


def random_run(seed, whole_spans):
    """Chats that share their first spans, in a cache so small that it evicts and preempts."""
    rng, requests, prompts = random.Random(seed), [], []
    for index in range(40):
        spans = [rng.randrange(2) for _ in range(rng.randrange(4))]
        own = 0 if spans and whole_spans and rng.random() < 0.3 else rng.randrange(1, SPAN)
        prompts.append([span for span in spans for _ in range(SPAN)] + [10 + index] * own)
        prefix = [hash((0, *spans[: end + 1])) for end in range(len(spans))]
        requests.append(
            Request(
                len(prompts[-1]),
                rng.randrange(1, 30),
                prefix,
                [SPAN * (end + 1) for end in range(len(spans))],
            )
        )
    pool = Recorded(rng.randrange(20, 80), requests)
    scheduler, due = Scheduler(StepLimits(rng.randrange(1, 9), rng.randrange(8, 64)), pool), requests[::-1]
    while due or len(scheduler):
        while due and rng.random() < 0.3:
            scheduler.add(due.pop())
        for request in list(scheduler.schedule()):
            if scheduler.complete(request) and request.generated == request.max_new_tokens:
                scheduler.remove(request)
    return {"block_size": BLOCK, "blocks": pool.total, "prompts": prompts, "calls": pool.calls}, pool


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    """Our pool and vLLM's answers for each run. The second half has prompts that are wholly cached."""
    folder = tmp_path_factory.mktemp("blocks")
    runs, pools = zip(*(random_run(seed, seed >= SEEDS) for seed in range(2 * SEEDS)), strict=True)
    (folder / "calls.json").write_text(json.dumps(runs))
    program = [PROGRAMS["vllm"].with_name("python"), Path(__file__).with_name("vllm_blocks.py")]
    subprocess.run(
        ["env", *VLLM_ENVIRONMENT, *program, folder / "calls.json", folder / "answers.json"], check=True
    )
    return list(zip(pools, json.loads((folder / "answers.json").read_text()), strict=True))


def test_every_call_gets_vllms_hits_and_leaves_its_free_blocks(compared):
    for pool, theirs in compared[:SEEDS]:
        assert pool.answers == theirs
    requests = [request for pool, _ in compared[:SEEDS] for request in pool.requests]
    assert sum(each.preemptions for each in requests) > 500
    assert sum(each.prefix_hit_tokens % SPAN > 0 for each in requests) > 20  # evicted in part


def test_prompts_that_are_cached_whole_cost_vllm_a_block_more_and_barely_change_the_hits(compared):
    ours = sum(answer["hit_tokens"] for pool, _ in compared[SEEDS:] for answer in pool.answers)
    theirs = sum(answer["hit_tokens"] for _, answers in compared[SEEDS:] for answer in answers)
    assert ours == pytest.approx(theirs, rel=0.01)
