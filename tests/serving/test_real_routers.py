"""Each real router knows only what the real one knows, and as late."""

import numpy as np
import pytest

from inferlab.scenario.description import doubts_of
from inferlab.scenario.drawn import session_trace
from inferlab.scenario.traffic import SessionShape, Synthetic
from inferlab.serving.engines import VLLM
from made_up_timings import trace_of
from scenarios import LINEAR, replayed, scenario_of, server_of

PRICER = LINEAR.pricer(None)


def routed(requests, routing, **keys):
    server = server_of(**{"routing": routing, "replicas": 2} | keys)
    return replayed(trace_of(*requests), server, PRICER).requests["replica"].tolist()


@pytest.mark.parametrize(("is_async", "herd"), [(False, 5), (True, 1)])
def test_llm_d_sees_a_prefill_only_once_the_engine_has_published_it(is_async, herd):
    """One replica decodes a long prompt, and the other gets a prefill of half a second that fills it more."""
    keys = {"max_num_batched_tokens": 20_000, "kv_blocks": 2000, "async_scheduling": is_async}
    requests = [(0, 2000, 5000), (1, 10_000, 5000), *((1.1 + place / 10, 10, 1) for place in range(4))]
    first, *others = routed(requests, "llm_d_load", **keys)
    assert len(others) - others.count(first) == herd


def test_llm_d_takes_any_of_equals():
    replicas = routed([(place, 10, 1) for place in range(900)], "llm_d", replicas=3)
    assert np.bincount(replicas).tolist() == pytest.approx([300] * 3, rel=0.15)


@pytest.mark.parametrize(
    ("routing", "returns"),
    [("llm_d", True), ("cache_aware", True), ("llm_d_precise", False), ("dynamo_kv", False)],
)
def test_only_a_router_with_kv_events_knows_that_a_prefix_is_gone(routing, returns):
    """Its replica then serves two requests with a prefix of their own, and the last keeps that busy."""
    both = [(1, 1500, 1, [5, 6]), (2, 1500, 400, [5, 6])]
    for seed in range(40):
        first, *between, last = routed(
            [(0, 1100, 1, [1, 2]), *both, (3, 1100, 1, [1, 2])], routing, kv_blocks=120, seed=seed
        )
        if between == [first, first]:
            assert (last == first) is returns
            return
    pytest.fail("no seed sent all to one replica")


def test_llm_ds_weights_decide_between_a_prefix_and_a_fuller_cache():
    requests = [(0, 1100, 3000, [1, 2]), (1, 1100, 1, [1, 2])]
    for weights, stays in (((3, 2, 2), True), ((1, 1, 20), False)):
        first, second = routed(requests, "llm_d", kv_blocks=300, llm_d_weights=weights)
        assert (first == second) is stays


@pytest.mark.parametrize(("own_tokens", "stays"), [(500, True), (1500, False)])
def test_dynamo_weighs_the_prefill_that_it_saves_against_active_tokens(own_tokens, stays):
    """The idle replica would prefill 1,024 tokens more. The busy one holds the first request's own tokens too."""
    first, second = routed([(0, 1024 + own_tokens, 3000, [1, 2]), (1, 1100, 1, [1, 2])], "dynamo_kv")
    assert (first == second) is stays


def test_dynamo_counts_a_prompt_until_its_first_token_and_its_blocks_until_its_end():
    def joins_the_large_one(arrival_s):
        requests = [(0, 3000, 9000), (1, 2000, 100), (arrival_s, 10, 1)]
        first, _, last = routed(requests, "dynamo_kv")
        return last == first

    assert [joins_the_large_one(each) for each in (1.05, 1.3)] == [True, False]


def test_a_session_stays_on_its_replica_and_sessions_spread_evenly():
    trace = session_trace(Synthetic(requests=6000, rate_per_s=5), SessionShape(turns=3))
    replicas = replayed(trace, server_of(routing="session", replicas=4), PRICER).requests["replica"]
    assert (replicas.groupby(trace["session"]).nunique() == 1).all()
    assert replicas.value_counts(normalize=True).between(0.18, 0.32).all()


def test_without_sessions_production_stack_evens_out_the_rate():
    assert routed([(0, 10, 9000), *((place, 10, 1) for place in range(1, 5))], "session") == [0, 1, 0, 1, 0]


def balanced(requests, version):
    balancing = VLLM.at(version).balancing()
    return routed(requests, "vllm_balancer", balancing=balancing, max_num_batched_tokens=50_000)


def test_vllms_balancer_rotates_among_equals_from_0_25():
    idle = [(place, 10, 1) for place in range(6)]
    assert (balanced(idle, (0, 24)), balanced(idle, (0, 25))) == ([0, 1, 0, 1, 0, 1], [0, 1, 1, 0, 0, 1])


def test_vllms_balancer_counts_its_own_requests_in_flight_from_0_27():
    """The first rank has published nothing of its long prefill."""
    requests = [(0, 40_000, 1), *((0.3 * place, 10, 1) for place in range(1, 5))]
    assert (balanced(requests, (0, 26))[1:].count(0), balanced(requests, (0, 27))[1:].count(0)) == (2, 0)


@pytest.mark.parametrize(
    ("routing", "words"),
    [
        ("llm_d", "needs prefixes"),
        ("Dynamo", "needs prefixes"),
        ("cache-aware", "needs prefixes"),
        ("prefix_aware", "needs prefixes"),
        ("session", "needs sessions"),
    ],
)
def test_a_router_says_when_the_trace_lacks_what_it_needs(routing, words):
    assert words in " ".join(doubts_of(scenario_of(LINEAR, routing=routing, replicas=2)))
    assert not doubts_of(scenario_of(LINEAR, routing=routing, prompt_tokens=90, output_tokens=9, sessions={}))
