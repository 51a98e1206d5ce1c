import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from inferlab.studies.replay.evidence import Evidence
from inferlab.studies.replay.simulate import simulate

from inferlab.architecture.link import Link
from inferlab.errors import InputError
from inferlab.formats.timing_files import timing_files
from inferlab.formats.timings import read_timings
from inferlab.formats.traces import TRACE
from inferlab.predictors.step_cost import COST_MODEL, StepCostModel
from inferlab.records.tables import as_frame
from inferlab.settings import Objectives
from inferlab.studies.replay.analyze import capacities, compare
from inferlab.studies.replay.capacity import probe_rates
from inferlab.studies.replay.cell import replay_cell
from inferlab.studies.replay.forest import ForestTable
from inferlab.studies.replay.settings import Deployment, Synthetic, Workload
from inferlab.studies.replay.tables import PROBES, REQUESTS
from inferlab.studies.replay.workload import at_one_a_second, prepare_trace, synthetic_trace
from made_up_timings import SHAPE, decode_ms, dense_ms, prefill_ms, prefills, write_llmservingsim


def evidence_of(folder, passed=True, without=()):
    tables = read_timings(timing_files(str(write_llmservingsim(folder))), SHAPE)
    dense = tables.dense[~tables.dense["operator"].isin(without)]
    model = as_frame(StepCostModel.fit(tables.attention, dense, SHAPE, 1).rows(), COST_MODEL)
    gates = pd.DataFrame([{"timings": "gpu", "tp": 1, "passed": passed, "reason": "as told"}])
    return Evidence("gpu", model, gates, SHAPE, None)


@pytest.fixture(scope="module")
def evidence(tmp_path_factory):
    return evidence_of(tmp_path_factory.mktemp("timings"))


@pytest.fixture(scope="module")
def pricing(evidence):
    return evidence.basis(Deployment()).pricing


def trace_of(*requests):
    names = ["arrival_s", "prompt_tokens", "output_tokens", "prefix_hashes"]
    return as_frame([dict(zip(names, each, strict=False)) for each in requests], TRACE)


def true_step_s(attention_ms, tokens, logit_rows):
    """Six operators a layer, the norm being called twice; the embedding; the head."""
    head_ms = dense_ms(logit_rows) if logit_rows else 0
    return (SHAPE.layers * (attention_ms + 6 * dense_ms(tokens)) + dense_ms(tokens) + head_ms) / 1e3


def test_a_lone_request_takes_what_the_made_up_gpu_would(pricing):
    deployment = Deployment(max_num_batched_tokens=512)
    (row,) = simulate(trace_of((3.0, 768, 41)), deployment, pricing, None).requests.itertuples()
    ttft_s = true_step_s(prefill_ms(512, 0), 512, 0) + true_step_s(prefill_ms(256, 512), 256, 1)
    tpot_s = np.mean([true_step_s(decode_ms(1, context), 1, 1) for context in range(768, 808)])
    assert (row.queued_s, row.ttft_s, row.tpot_s) == pytest.approx((0, ttft_s, tpot_s), rel=0.01)


def test_one_sequence_at_a_time_is_a_textbook_queue(pricing):
    """Pollaczek and Khinchine: with Poisson arrivals and a fixed service time, the wait is ρS / 2(1 - ρ)."""
    deployment = Deployment(max_num_seqs=1)
    service_s = simulate(trace_of((0, 100, 5)), deployment, pricing, None).requests["e2e_s"][0]
    arrivals = Synthetic(
        requests=20_000, rate_per_s=0.5 / service_s, prompt_tokens=100, output_tokens=5, spread=0
    )
    waits = simulate(synthetic_trace(arrivals), deployment, pricing, None).requests["queued_s"]
    assert waits.mean() == pytest.approx(service_s / 2, rel=0.06)


REQUEST = st.tuples(
    st.floats(0, 0.3),
    st.integers(0, 90),
    st.integers(0, 60),
    st.none() | st.lists(st.integers(0, 1), max_size=9),
)
DEPLOYMENTS = st.builds(
    Deployment,
    replicas=st.integers(1, 3),
    routing=st.sampled_from(["round_robin", "least_loaded"]),
    max_num_seqs=st.integers(1, 8),
    max_num_batched_tokens=st.integers(1, 64),
    block_size=st.sampled_from([1, 4, 8]),
    prefix_span_tokens=st.just(8),
    prefix_caching=st.booleans(),
)


@settings(max_examples=150)
@given(st.lists(REQUEST, min_size=1, max_size=25), DEPLOYMENTS, st.none() | st.integers(40, 300))
def test_nothing_is_lost_and_the_fast_path_changes_nothing(pricing, requests, deployment, cache_tokens):
    trace = trace_of(*sorted(requests, key=lambda each: each[0]))
    blocks = cache_tokens and cache_tokens // deployment.block_size
    fast, slow = (
        simulate(trace, deployment, pricing, blocks, step_by_step) for step_by_step in (False, True)
    )
    pd.testing.assert_frame_equal(fast.requests, slow.requests, check_exact=True)
    assert (fast.timeline(), fast.steps()) == (slow.timeline(), slow.steps())

    served = fast.requests[fast.requests["rejected"].isna()]
    assert fast.requests["e2e_s"].notna().equals(fast.requests["rejected"].isna())
    assert ((served["queued_s"] >= 0) & (served["queued_s"] < served["ttft_s"])).all()
    assert (served["ttft_s"] <= served["e2e_s"]).all()
    assert all(each.pool.free == each.pool.total and not len(each.scheduler) for each in fast.replicas)
    needed = (served["prompt_tokens"] + served["output_tokens"] - 1 - served["prefix_hit_tokens"]).sum()
    computed = sum(second["tokens"] for second in fast.timeline())
    assert computed >= needed if served["preemptions"].any() else computed == needed


def test_a_shared_prefix_is_computed_once_and_only_after_the_same_text(pricing):
    trace = trace_of((0, 1100, 2, [1, 2, 3]), (9, 1100, 2, [1, 2, 4]), (19, 1100, 2, [7, 2, 3]))
    requests = simulate(trace, Deployment(), pricing, None).requests
    assert requests["prefix_hit_tokens"].tolist() == [0, 1024, 0]
    assert requests["ttft_s"][1] < requests["ttft_s"][0] / 2


def test_least_loaded_routing_avoids_the_busy_replica(pricing):
    trace = trace_of((0, 10, 2000), (0.1, 10, 1), (0.2, 10, 1))
    for routing, expected in (("round_robin", [0, 1, 0]), ("least_loaded", [0, 1, 1])):
        outcome = simulate(trace, Deployment(replicas=2, routing=routing), pricing, None)
        assert outcome.requests["replica"].tolist() == expected


def test_a_ring_all_reduce_by_hand():
    hop_ms = 0.01 + 100 * 1024 * 2 / 4 / 50e6
    assert Link(bandwidth_gb_per_s=50, latency_us=10).step_ms(SHAPE, 4, 100) == pytest.approx(20 * 6 * hop_ms)
    assert Link().step_ms(SHAPE, 1, 100) == 0


def test_a_request_that_can_never_fit_is_rejected_and_the_rest_go_on(evidence):
    trace = trace_of((0, 200, 5), (0, 20, 5), (1, 0, 5))
    requests, _, _ = replay_cell(trace, Deployment(kv_blocks=4), evidence, None)
    assert requests["e2e_s"].notna().tolist() == [False, True, False]
    assert "KV cache" in requests["rejected"][0]


def test_a_failed_gate_skips_the_cell_unless_it_is_overridden(tmp_path):
    evidence, trace = evidence_of(tmp_path, passed=False), trace_of((0, 20, 5))
    requests, _, run = replay_cell(trace, Deployment(), evidence, None)
    assert not len(requests) and "fail the predictor gate (as told)" in run["skipped"]
    requests, _, run = replay_cell(trace, Deployment(run_if_gate_fails=True), evidence, None)
    assert requests["gate_passed"].tolist() == [False] and "skipped" not in run


def test_a_missing_operator_is_estimated_or_refused(tmp_path):
    assert (
        "output head" in evidence_of(tmp_path / "a", without=["lm_head"]).basis(Deployment()).row["estimated"]
    )
    assert (
        "down projection"
        in evidence_of(tmp_path / "b", without=["down_proj"]).basis(Deployment()).row["skipped"]
    )


def test_steps_past_the_profile_are_counted(evidence):
    shares = [
        replay_cell(trace_of((0, prompt, 50)), Deployment(max_num_batched_tokens=512), evidence, None)[2]
        for prompt in (500, 8000)
    ]
    assert shares[0]["beyond_range_pct"] == 0 and shares[1]["beyond_range_pct"] > 80


def test_errors_are_over_the_requests_that_were_measured(evidence):
    trace = trace_of((0, 20, 5), (1, 900, 5), (2, 30, 5))
    requests = as_frame(replay_cell(trace, Deployment(), evidence, None)[0], REQUESTS)
    measured = trace.assign(
        **{f"measured_{name}": requests[name] * [2, np.nan, 2] for name in ("ttft_s", "e2e_s")}
    )
    assert [row["error_pct"] for row in compare("cell", requests, measured)] == pytest.approx([-50] * 12)
    assert compare("cell", requests, measured)[0]["overall_s"] == pytest.approx(requests["ttft_s"].mean())


def test_the_forests_lookup_table_is_the_forest():
    shapes, times = prefills(noise=0.05)
    table = ForestTable(shapes["kv_cache_size"], shapes["prefill_chunk_size"], times)
    points = np.random.default_rng(0).integers(0, [5000, 1200], (15, 2))
    assert [table(*point) for point in points] == pytest.approx(table.forest.predict(points))


def test_capacity_is_the_edge_of_the_objectives_and_never_above_saturation(evidence, pricing):
    trace, deployment = at_one_a_second(synthetic_trace(Synthetic()), 300), Deployment(max_num_seqs=4)

    def capacity(objectives):
        probes = as_frame(probe_rates(trace, deployment, evidence, objectives), PROBES)
        return capacities("s", probes, price_per_gpu_hour=3.6)[0]

    def share_within(rate):
        outcome = simulate(trace.assign(arrival_s=trace["arrival_s"] / rate), deployment, pricing, None)
        return (outcome.requests["ttft_s"] <= 0.03).mean()

    tight, loose = capacity(Objectives(ttft_s=0.03)), capacity(Objectives(ttft_s=1e6))
    assert share_within(tight["rate_per_s"]) >= 0.9 > share_within(1.1 * tight["rate_per_s"])
    assert tight["rate_per_s"] < loose["rate_per_s"] == loose["saturation_per_s"]
    tokens_per_s = tight["rate_per_s"] * trace["output_tokens"].mean()
    assert tight["cost_per_million_tokens"] == pytest.approx(1000 / tokens_per_s)
    assert not capacity(Objectives(ttft_s=1e-6))["sustained"]


def test_a_trace_that_is_cut_scaled_or_capped_loses_its_measurements(tmp_path):
    path = tmp_path / "trace.csv"
    path.write_text(
        "arrival_s,prompt_tokens,output_tokens,ttft_s,e2e_s\n8,300,100,1,2\n0,10,5,1,2\n4,20,5,1,2\n"
    )
    assert prepare_trace(str(path), Workload())["measured_e2e_s"].tolist() == [2, 2, 2]
    trace = prepare_trace(str(path), Workload(window_s=(1, 9), rate_scale=2, cap_tokens=100))
    assert trace.iloc[:, :3].to_numpy().tolist() == [[0, 20, 5], [2, 75, 25]]
    assert all(map(math.isnan, trace["measured_e2e_s"]))
    with pytest.raises(InputError, match="run from 0 to 8 s"):
        prepare_trace(str(path), Workload(window_s=(10, 20)))
