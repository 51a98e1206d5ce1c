import json
import math

import numpy as np
import pandas as pd
import pytest

from inferlab.architecture.link import Link
from inferlab.errors import InputError
from inferlab.records.tables import as_frame
from inferlab.scenario.description import columns_of
from inferlab.scenario.drawn import synthetic_trace
from inferlab.scenario.objectives import Objectives
from inferlab.scenario.trace import prepare_trace
from inferlab.scenario.traffic import Synthetic, Traffic
from inferlab.serving.work import work_of
from inferlab.step import Step
from inferlab.studies.predictor.in_one_process import gated
from inferlab.studies.replay.analyze import capacities, compare, summarize_cell
from inferlab.studies.replay.capacity import probe_rates
from inferlab.studies.replay.cell import replay_cell
from inferlab.studies.replay.forest import ForestTable
from inferlab.studies.replay.tables import PROBES, REQUESTS, RUN
from inferlab.timings.operators.device import TimedDevice
from made_up_timings import SHAPE, SIZING, decode_ms, prefill_ms, prefills, step_ms, trace_of
from scenarios import scenario_of


@pytest.fixture(scope="module")
def timings(clean_timings):
    return gated(*clean_timings, SHAPE)


def scenario(timings, trace=None, objectives=None, memory_gib=80, **keys):
    return scenario_of(timings._replace(sizing=SIZING, memory_gib=memory_gib), trace, objectives, **keys)


def summary(timings, trace, **keys):
    requests, _, run = replay_cell(scenario(timings, trace, **keys))
    return summarize_cell(
        as_frame([run | {"cell": "c"}], RUN), as_frame(requests, REQUESTS), trace, Objectives()
    )


def capacity(timings, trace, objectives=None, **keys):
    probes = as_frame(probe_rates(scenario(timings, trace, objectives, **keys), 100), PROBES)
    (row,) = capacities("s", probes, price_per_gpu_hour=3.6)
    return row


def test_a_lone_request_takes_what_the_made_up_gpu_would(timings):
    (row,) = replay_cell(
        scenario(timings, trace_of((3.0, 768, 41)), max_num_batched_tokens=512)
    ).requests.itertuples()
    ttft_ms = step_ms(prefill_ms(512, 0), 512, 0) + step_ms(prefill_ms(256, 512), 256, 1)
    tpot_ms = np.mean([step_ms(decode_ms(1, context), 1, 1) for context in range(768, 808)])
    assert (row.queued_s, row.ttft_s, row.tpot_s) == pytest.approx(
        (0, ttft_ms / 1e3, tpot_ms / 1e3), rel=0.01
    )


def test_a_request_that_can_never_fit_is_rejected_and_misses_the_objectives(timings):
    trace = trace_of((0, 200, 5), (0, 20, 5), (1, 0, 5), (2, 20, 5))
    cell = summary(timings, trace, kv_blocks=4)
    assert (cell["rejected"], cell["attainment_pct"], cell["sustained"]) == (2, 50, False)
    assert "KV cache" in cell["first_rejection"]


def test_a_cell_above_the_steady_rate_is_overloaded_and_a_closed_loop_never(timings):
    trace = synthetic_trace(Synthetic(requests=40, rate_per_s=20))
    cell = summary(timings, trace, max_num_seqs=1)
    assert cell["overloaded"] and cell["saturation_per_s"] == pytest.approx(cell["served_per_s"], rel=0.02)
    assert not summary(timings, trace)["overloaded"]
    closed = summary(timings, trace, max_num_seqs=1, concurrency=8)
    assert not closed["overloaded"] and closed["offered_per_s"] is None


def test_a_failed_gate_skips_the_cell_unless_it_is_overridden(clean_timings):
    failing, trace = gated(*clean_timings, SHAPE, limit_pct=1e-9), trace_of((0, 20, 5))
    requests, _, run = replay_cell(scenario(failing, trace))
    assert not len(requests) and "failed validation (prefill attention errs" in run["skipped"]
    requests, _, run = replay_cell(scenario(failing, trace, run_if_gate_fails=True))
    assert requests["gate_passed"].tolist() == [False] and run["skipped"] is None


def test_impossible_timings_are_refused_whatever_the_user_accepts(clean_timings):
    attention, dense = clean_timings
    impossible = gated(attention, dense.assign(median_ms=dense["median_ms"] / 1e3), SHAPE)
    refused = scenario(impossible, run_if_gate_fails=True)
    assert "physically impossible" in refused.why_not()
    with pytest.raises(InputError, match="physically impossible"):
        refused.pricer.timer.ms(work_of(Step(decodes=[1])))


def test_a_missing_operator_is_estimated_or_refused(clean_timings):
    attention, dense = clean_timings
    headless, broken = (
        gated(attention, dense[dense["operator"] != each], SHAPE) for each in ("lm_head", "down_proj")
    )
    assert "output head" in columns_of(scenario(headless))["estimated"]
    assert "down projection" in scenario(broken).why_not()


def test_steps_past_the_profile_are_counted(timings):
    limits = {"max_num_batched_tokens": 512, "max_model_len": 8192}
    shares = [
        replay_cell(scenario(timings, trace_of((0, prompt, 50)), **limits)).run["beyond_range_pct"]
        for prompt in (500, 8000)
    ]
    assert shares[0] == 0 and shares[1] > 80


def test_errors_are_over_the_requests_that_were_measured(timings):
    trace = trace_of((0, 20, 5), (1, 900, 5), (2, 30, 5))
    requests = as_frame(replay_cell(scenario(timings, trace)).requests, REQUESTS)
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


def test_the_rate_the_attainment_and_the_cost_are_those_of_one_replay_of_the_whole_trace(timings):
    trace = synthetic_trace(Synthetic(requests=600, rate_per_s=3))
    trace.loc[:99, "output_tokens"] *= 3
    deployment = {"max_num_seqs": 4, "replicas": 2}
    row = capacity(timings, trace, {"ttft_s": 0.05}, **deployment)
    requests = replay_cell(scenario(timings, trace, rate_per_s=row["rate_per_s"], **deployment)).requests
    assert (
        row["rate_per_s"] == pytest.approx(3 * row["rate_scale"]) and row["requests"] == len(requests) > 600
    )
    assert row["attainment_pct"] == pytest.approx(100 * (requests["ttft_s"] <= 0.05).mean())
    tokens_per_s = row["rate_per_s"] * requests["output_tokens"].mean()
    assert row["cost_per_million_tokens"] == pytest.approx(2 * 1000 / tokens_per_s)
    assert requests["output_tokens"].mean() == pytest.approx(trace["output_tokens"].mean(), rel=0.01)
    missed = capacity(timings, trace, {"ttft_s": 1e-6}, **deployment)
    assert not missed["sustained"] and missed["rate_per_s"] is None


@pytest.mark.slow
def test_stated_memory_bounds_the_rate_and_is_recorded(timings):
    trace = synthetic_trace(Synthetic(requests=100, prompt_tokens=500, output_tokens=100))
    memory = {"memory_utilization": 1, "reserved_gib": 0}
    roomy, bounded = (
        capacity(timings, trace),
        capacity(timings, trace, device_memory_gib=2.02, **memory),
    )
    assert roomy["device_memory_gib"] == 80 and bounded["kv_blocks"] == int(0.02 * 2**30 / (16 * 10 * 1024))
    assert bounded["rate_per_s"] < roomy["rate_per_s"] / 2 and bounded["device_memory_gib"] == 2.02


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"device_memory_gib": 3}, "the weights take 2 GiB on each GPU.*raise tensor_parallel"),
        ({"kv_blocks": 1}, "every request is rejected.*give the cache more memory"),
        ({"max_model_len": 8}, "every request is rejected.*max_model_len.*set cap_tokens, or raise that"),
    ],
)
def test_a_configuration_that_nothing_fits_says_why_and_what_to_do(timings, settings, said):
    row = capacity(timings, synthetic_trace(Synthetic(requests=20)), **settings)
    assert pd.Series([row["skipped"]]).str.contains(said).all() and not row["sustained"]


@pytest.mark.parametrize("requests", [1, 300])
def test_a_trace_that_arrives_at_one_instant_has_no_rate_to_search(timings, requests):
    with pytest.raises(InputError, match=r"the trace arrive at one instant.*concurrency"):
        capacity(timings, trace_of(*[(0, 10, 10)] * requests))


def test_a_trace_that_is_cut_scaled_or_capped_loses_its_measurements(tmp_path):
    path = tmp_path / "trace.csv"
    path.write_text(
        "arrival_s,prompt_tokens,output_tokens,ttft_s,e2e_s\n8,300,100,1,2\n0,10,5,1,2\n4,20,5,1,2\n"
    )
    assert prepare_trace(str(path), Traffic())["measured_e2e_s"].tolist() == [2, 2, 2]
    trace = prepare_trace(str(path), Traffic(window_s=(1, 9), rate_scale=2, cap_tokens=100))
    assert trace.iloc[:, :3].to_numpy().tolist() == [[0, 20, 5], [2, 75, 25]]
    assert all(map(math.isnan, trace["measured_e2e_s"]))
    with pytest.raises(InputError, match="run from 0 to 8 s"):
        prepare_trace(str(path), Traffic(window_s=(10, 20)))
    assert prepare_trace(str(path), Traffic(concurrency=2))["measured_e2e_s"].isna().all()


def test_a_known_gpu_gives_its_memory_and_link_unless_they_are_stated(clean_timings):
    two = gated(*(table.assign(tp=2) for table in clean_timings), SHAPE)
    known, trace = (
        two.timed_on(TimedDevice("NVIDIA H100 80GB HBM3"), clean_timings[0], SIZING),
        trace_of((0, 100, 10)),
    )

    def assumed(timings, **settings):
        row = summary(timings, trace, memory_gib=timings.memory_gib, tensor_parallel=2, **settings)
        return row["device_memory_gib"], row["link_bandwidth_gb_per_s"]

    assert assumed(known) == (79.19, 315) and pd.isna(assumed(two)[0]) and assumed(two)[1] == 16
    assert assumed(known, device_memory_gib=40, link=Link(bandwidth_gb_per_s=50)) == (40, 50)
    blocks = scenario_of(known, tensor_parallel=2, reserved_gib=1).cache.blocks
    assert blocks == (79.19 * 0.92 - 1 - 1) * 2**30 // (16 * 5 * 1024)


def test_the_rate_scale_is_of_the_trace_as_its_file_has_it(timings):
    trace = prepare_trace(None, Traffic(synthetic=Synthetic(requests=100, rate_per_s=2), rate_scale=4))
    answer = capacity(timings, trace, rate_scale=4, max_num_seqs=4)
    assert 2 * answer["rate_scale"] == pytest.approx(answer["rate_per_s"])


@pytest.mark.parametrize("keys", [{}, {"objectives": {"ttft_s": 1e-6}}, {"kv_blocks": 1}])
def test_the_probes_of_a_search_can_be_kept_in_its_journal(timings, keys):
    trace = synthetic_trace(Synthetic(requests=100))
    rows = probe_rates(scenario(timings, trace, max_num_seqs=4, **keys), 100)
    assert len(json.loads(json.dumps(rows))) == len(rows)
