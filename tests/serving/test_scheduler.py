import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inferlab.serving.blocks import BlockPool
from inferlab.serving.limits import StepLimits
from inferlab.serving.prefix_cache import PrefixCache
from inferlab.serving.request import Request
from inferlab.serving.scheduler import Scheduler

ENDS = list(range(8, 100, 8))


def scheduler_with(requests, seqs=8, budget=100, blocks=100, span=None):
    scheduler = Scheduler(StepLimits(seqs, budget), PrefixCache(blocks, 4) if span else BlockPool(blocks, 4))
    for request in requests:
        scheduler.add(request)
    return scheduler


def step(scheduler):
    """Each request in it, with its tokens."""
    chunks = [(request, request.scheduled) for request in scheduler.schedule()]
    for request, _ in chunks:
        if scheduler.complete(request) and request.generated == request.max_new_tokens:
            scheduler.remove(request)
    return chunks


def test_running_requests_go_first_and_prefills_are_chunked():
    a, b, c = Request(5, 9), Request(12, 9), Request(3, 9)
    scheduler = scheduler_with([a, b, c], seqs=2, budget=8)
    assert [step(scheduler) for _ in range(4)] == [
        [(a, 5), (b, 3)],
        [(a, 1), (b, 7)],
        [(a, 1), (b, 2)],
        [(a, 1), (b, 1)],
    ]


def test_a_prompt_waits_until_all_of_it_fits_and_nothing_overtakes_it():
    a, b, c = Request(8, 2), Request(12, 1), Request(1, 1)
    assert step(scheduler_with([a, b, c], budget=10, blocks=4)) == [(a, 8)]


def test_the_newest_request_is_preempted_and_computed_again():
    a, b = Request(4, 3), Request(4, 3)
    scheduler = scheduler_with([a, b], blocks=2)
    step(scheduler)
    assert (step(scheduler), scheduler.preempted) == ([(a, 1)], [b])
    assert [step(scheduler) for _ in range(2)] == [[(a, 1)], [(b, 5)]]


def test_a_request_that_can_never_fit_is_refused():
    with pytest.raises(ValueError, match="even alone"):
        scheduler_with([Request(4, 6)], blocks=2)


def test_a_cached_prefix_is_skipped_until_it_is_evicted():
    first, second, big, late = (
        Request(17, 1, [1, 2], ENDS),
        Request(20, 1, [1, 3], ENDS),
        Request(24, 1),
        Request(17, 1, [1, 2], ENDS),
    )
    scheduler = scheduler_with([first, second, big, late], seqs=1, blocks=6, span=8)
    assert [step(scheduler) for _ in range(4)] == [
        [(first, 17)],
        [(second, 12)],
        [(big, 24)],
        [(late, 17)],
    ]


@settings(max_examples=150)
@given(
    shapes=st.lists(
        st.tuples(st.integers(1, 40), st.integers(1, 20), st.integers(0, 2)), min_size=1, max_size=12
    ),
    seqs=st.integers(1, 6),
    budget=st.integers(1, 50),
    blocks=st.integers(15, 40),
)
def test_limits_hold_blocks_are_conserved_and_every_request_ends(shapes, seqs, budget, blocks):
    requests = [
        Request(prompt, new, [100 * family + span for span in range(prompt // 8)] if family else [], ENDS)
        for prompt, new, family in shapes
    ]
    scheduler, ran = scheduler_with(requests, seqs, budget, blocks, span=8), dict.fromkeys(requests, 0)
    for _ in range(20_000):
        if not len(scheduler):
            break
        batch = step(scheduler)
        assert sum(tokens for _, tokens in batch) <= budget and len(batch) <= seqs
        blocks_in_use = {
            (each.prefix[index // 2] if index // 2 < len(each.prefix) else each, index)
            for each in scheduler.running
            for index in range(each.blocks)
        }
        assert 0 <= scheduler.pool.free == blocks - len(blocks_in_use)
        assert all(each.computed <= 4 * each.blocks for each in scheduler.running)
        for request, tokens in batch:
            ran[request] += tokens
    assert scheduler.pool.free == blocks
    for request in requests:
        assert request.generated == request.max_new_tokens
        assert request.preemptions or ran[request] + request.prefix_hit_tokens == request.length - 1
