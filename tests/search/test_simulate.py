from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inferlab.scenario.drawn import synthetic_trace
from inferlab.scenario.traffic import Synthetic
from inferlab.serving.cache_layout import CacheLayout
from inferlab.serving.routing import ROUTERS
from inferlab.step import StepPrice
from made_up_timings import LinearPricer, trace_of
from scenarios import replayed, server_of

PRICER = LinearPricer()


def test_one_sequence_at_a_time_is_a_textbook_queue():
    """Pollaczek and Khinchine: with Poisson arrivals and a fixed service time, the wait is ρS / 2(1 - ρ)."""
    server = server_of(max_num_seqs=1)
    service_s = replayed(trace_of((0, 100, 5)), server, PRICER).requests["e2e_s"][0]
    arrivals = Synthetic(
        requests=20_000, rate_per_s=0.5 / service_s, prompt_tokens=100, output_tokens=5, spread=0
    )
    waits = replayed(synthetic_trace(arrivals), server, PRICER).requests["queued_s"]
    assert waits.mean() == pytest.approx(service_s / 2, rel=0.06)


REQUEST = st.tuples(
    st.floats(0, 0.3),
    st.integers(0, 90),
    st.integers(0, 60),
    st.none() | st.lists(st.integers(0, 1), max_size=9),
)
SERVERS = st.sampled_from([1, 4, 8]).flatmap(
    lambda block_size: st.builds(
        server_of,
        replicas=st.integers(1, 3),
        ranks=st.integers(1, 2),
        async_scheduling=st.booleans(),
        cache=st.sampled_from([CacheLayout(), CacheLayout(0.5, ((16, 0.5),), 3), CacheLayout(0, ((24, 1),))]),
        routing=st.sampled_from(sorted(ROUTERS)),
        max_num_seqs=st.integers(1, 8),
        max_num_batched_tokens=st.integers(1, 64),
        block_size=st.just(block_size),
        kv_blocks=st.none() | st.integers(40 // block_size, 300 // block_size),
        prefix_caching=st.booleans(),
        request_ms=st.sampled_from([0, 3]),
        prompt_token_us=st.sampled_from([0, 100]),
        output_token_us=st.sampled_from([0, 50, 4000]),
    )
)


@settings(max_examples=250)
@given(st.lists(REQUEST, min_size=1, max_size=25), SERVERS, st.none() | st.integers(1, 12))
@pytest.mark.slow
def test_nothing_is_lost_and_the_fast_path_changes_nothing(requests, server, concurrency):
    trace = trace_of(*sorted(requests, key=lambda each: each[0])).assign(prefix_span_tokens=8)
    fast, slow = (
        replayed(trace, replace(server, keeps_timeline=True, step_by_step=each), PRICER, concurrency)
        for each in (False, True)
    )
    pd.testing.assert_frame_equal(fast.requests, slow.requests, check_exact=True)
    assert (fast.timeline(), fast.steps()) == (slow.timeline(), slow.steps())
    untimed = replayed(trace, server, PRICER, concurrency).requests
    pd.testing.assert_frame_equal(fast.requests, untimed, check_exact=True)

    served = fast.requests[fast.requests["rejected"].isna()]
    assert fast.requests["e2e_s"].notna().equals(fast.requests["rejected"].isna())
    assert ((served["queued_s"] >= 0) & (served["queued_s"] < served["ttft_s"])).all()
    assert (served["ttft_s"] <= served["e2e_s"]).all()
    ranks = [rank for replica in fast.replicas() for rank in replica.ranks]
    assert all(each.pool.free == each.pool.total and not each.held for each in ranks)
    needed = (served["prompt_tokens"] + served["output_tokens"] - 1 - served["prefix_hit_tokens"]).sum()
    computed = sum(second["tokens"] for second in fast.timeline())
    assert computed >= needed if served["preemptions"].any() else computed == needed


@pytest.mark.parametrize("seed", range(6))
def test_the_fast_path_changes_nothing_while_the_cache_is_full(seed):
    trace = synthetic_trace(Synthetic(requests=150, rate_per_s=60, output_tokens=80, spread=0.95, seed=seed))
    server = server_of(max_num_seqs=24, max_num_batched_tokens=64, block_size=4, kv_blocks=300)
    fast, slow = (
        replayed(trace, replace(server, step_by_step=each), PRICER).requests for each in (False, True)
    )
    pd.testing.assert_frame_equal(fast, slow, check_exact=True)
    assert fast["preemptions"].sum() > 20


@pytest.mark.parametrize(
    ("replicas", "routing"), [(1, "round_robin"), (3, "round_robin"), (3, "least_loaded")]
)
def test_a_closed_loop_keeps_its_users_in_flight_and_equals_the_open_loop_of_its_own_arrivals(
    replicas, routing
):
    server = server_of(replicas=replicas, routing=routing, request_ms=1, output_token_us=50)
    trace = synthetic_trace(Synthetic(requests=300, spread=0.9))
    closed = replayed(trace, server, PRICER, concurrency=7).requests
    ends_s = np.sort(closed["arrival_s"] + closed["e2e_s"])
    assert closed["arrival_s"].tolist() == pytest.approx([0] * 7 + list(ends_s[:-7]))
    opened = replayed(trace.assign(arrival_s=closed["arrival_s"]), server, PRICER).requests
    pd.testing.assert_frame_equal(opened, closed)


def test_a_user_whose_request_is_rejected_sends_the_next():
    trace = trace_of(*[(0, 500, 5)] * 3000, (0, 10, 5))
    requests = replayed(trace, server_of(max_model_len=100), PRICER, concurrency=1).requests
    assert requests["e2e_s"].notna().tolist() == [False] * 3000 + [True]


def test_a_burst_queues_for_the_front_ends_tokenizer_and_not_for_its_delay():
    server = server_of(request_ms=500, prompt_token_us=1000)
    requests = replayed(trace_of(*[(0, 1000, 1)] * 3), server, PRICER).requests
    assert requests["queued_s"].tolist() == pytest.approx([1.5, 2.5, 3.5])


def test_a_token_waits_for_those_of_its_step_to_be_streamed_while_the_next_step_runs():
    trace = trace_of(*[(0, 10, 20)] * 8)
    plain, streamed = (replayed(trace, server_of(output_token_us=us), PRICER).requests for us in (0, 100))
    for name in ("ttft_s", "e2e_s"):
        assert (streamed[name] - plain[name]).tolist() == pytest.approx([8 * 100e-6] * 8)


def test_a_shared_prefix_is_computed_once_and_only_after_the_same_text():
    trace = trace_of(
        (0, 1100, 2, [1, 2, 3]), (0, 1100, 2, [1, 2]), (9, 1100, 2, [1, 2, 4]), (19, 1100, 2, [7, 2, 3])
    )
    requests = replayed(trace, server_of(max_num_batched_tokens=8192), PRICER).requests
    assert requests["prefix_hit_tokens"].tolist() == [0, 1024, 1024, 0]
    assert requests["ttft_s"][2] < requests["ttft_s"][3] / 2


def test_asynchronous_scheduling_delays_a_new_request_by_one_step():
    trace = trace_of((0, 10, 50), (0.012, 10, 2))
    plain, late = (
        replayed(trace, server_of(async_scheduling=each), PRICER).requests for each in (False, True)
    )
    assert late["ttft_s"][0] == plain["ttft_s"][0]
    assert late["queued_s"][1] - plain["queued_s"][1] == pytest.approx(0.00506, rel=0.01)


def test_each_data_parallel_rank_has_its_own_cap_and_all_wait_for_the_slowest():
    trace = trace_of((0, 2000, 1), (0, 10, 1), (0, 10, 1))
    ttft_s = replayed(trace, server_of(ranks=2, max_num_seqs=1), PRICER).requests["ttft_s"]
    assert ttft_s[0] == ttft_s[1] == pytest.approx(0.105, rel=0.01) and ttft_s[2] > ttft_s[0]


@pytest.mark.parametrize(
    ("layout", "at_once"),
    [
        (CacheLayout(), 4),
        (CacheLayout(0.5, ((128, 0.5),)), 7),  # 500 + 72 tokens each
        (CacheLayout(0, ((128, 1),)), 27),  # 144
        (CacheLayout(state_tokens=990), 2),
    ],
)
@pytest.mark.parametrize("prefix_caching", [False, True])
def test_windows_and_states_decide_how_many_requests_the_cache_holds(layout, at_once, prefix_caching):
    server = server_of(
        kv_blocks=252, cache=layout, max_num_batched_tokens=10**5, prefix_caching=prefix_caching
    )
    waits_s = replayed(trace_of(*[(0, 1000, 2)] * 40), server, PRICER).requests["queued_s"]
    assert abs((waits_s == 0).sum() - at_once) <= (at_once > 20)


class Staircase(LinearPricer):
    """Its decodes have bends, jumps and an end of what was timed, none of which lie on a line."""

    def price(self, step):
        cached = sum(step.decodes)
        ms = 5 + 0.05 * step.tokens() + max(0, cached - 700) ** 2 / 1e6 + cached // 97 / 10
        return StepPrice(ms, ms, ms, cached > 1000, ())


@pytest.mark.parametrize("seed", range(3))
def test_decodes_are_read_off_a_line_only_where_they_lie_on_one(seed):
    trace = synthetic_trace(Synthetic(requests=60, rate_per_s=2, output_tokens=300, spread=0.9, seed=seed))
    fast, slow = (replayed(trace, server_of(step_by_step=each), Staircase()) for each in (False, True))
    pd.testing.assert_frame_equal(fast.requests, slow.requests, check_exact=True)
    assert 0 < fast.beyond_range_pct() == slow.beyond_range_pct() < 100
