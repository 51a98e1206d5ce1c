"""Fitting logs that the catalog's timings made, and probing a server that shares no code with the simulator."""

import time

import numpy as np
import pandas as pd
import pytest

from batching_server import BatchingServer
from inferlab.architecture.parallelism import Parallelism
from inferlab.errors import InputError
from inferlab.formats.request_logs import read_log
from inferlab.scenario.objectives import METRICS
from inferlab.studies.calibration.probes import probe_server
from inferlab.timings.checks import broken_promises
from inferlab.timings.learned.settings import Probing, StatedLimits
from made_up_logs import LIMITS, LOG_COLUMNS, answer, catalog_log, fitted, served, traffic
from scripted_server import Streamer, against


@pytest.fixture
def fit(tmp_path, catalog):
    def fit(log, **settings):
        log.to_csv(tmp_path / "log.csv", index=False)
        return fitted(read_log(tmp_path / "log.csv"), **settings)

    return fit


def spoiled(log):
    """A stall of three seconds, failures, wrong counts and impossible times."""
    log, draws = log.copy(), np.random.default_rng(0).random(len(log))
    stall_s = log["arrival_s"].median()
    log.loc[(log["arrival_s"] < stall_s) & (log["arrival_s"] + log["e2e_s"] > stall_s), "e2e_s"] += 3
    log.loc[draws < 0.01, "output_tokens"] *= 10
    log.loc[(draws > 0.1) & (draws < 0.11), "e2e_s"] = 0.001
    log.loc[draws > 0.98, ["ttft_s", "e2e_s"]] = np.nan
    return log


@pytest.mark.slow
def test_a_spoiled_log_predicts_a_lighter_workload(fit):
    timings, row = fit(spoiled(catalog_log(requests=2500, rate_per_s=12)), **LIMITS)
    assert row["passed"] and row["impossible"] > 10 and row["failed"] > 20
    assert broken_promises(timings.pricer(Parallelism())) == []
    lighter = traffic(requests=300, rate_per_s=6, prompt_tokens=500, output_tokens=100, seed=1)
    run, truth = answer(timings, lighter)[0], served(lighter)[list(METRICS)].mean()
    assert run["mean_e2e_s"] == pytest.approx(truth["e2e_s"], rel=0.05)
    assert run["mean_ttft_s"] == pytest.approx(truth["ttft_s"], rel=0.15)


@pytest.mark.slow
def test_what_a_log_never_saw_is_called_so_and_widens_the_interval(fit):
    alone = served(traffic(requests=60, rate_per_s=1), concurrency=1)[LOG_COLUMNS]
    timings, _ = fit(alone, **LIMITS)
    same, crowded = answer(timings, traffic(requests=60), 1)[0], answer(timings, traffic(requests=200), 32)[0]
    truth_s = served(traffic(requests=200), 32)["e2e_s"].mean()
    assert same["beyond_seen"] is None and same["mean_e2e_high_s"] < 1.15 * same["mean_e2e_low_s"]
    assert "in flight" in crowded["beyond_seen"] and crowded["beyond_range_pct"] > 90
    assert crowded["mean_e2e_low_s"] < truth_s < crowded["mean_e2e_high_s"]
    assert crowded["mean_e2e_high_s"] > 2 * crowded["mean_e2e_low_s"]


@pytest.mark.slow
def test_a_log_that_cannot_be_replayed_fails_the_gate(fit):
    log = catalog_log(requests=360, rate_per_s=5, output_tokens=60)
    wrong_counts = (log["output_tokens"] * np.random.default_rng(0).uniform(0.6, 1.6, len(log))).round()
    timings, row = fit(log.assign(output_tokens=wrong_counts), **LIMITS)
    assert not row["passed"] and "above the limit" in timings.verdict.reason


@pytest.mark.slow
def test_a_slower_last_third_is_what_is_fitted(fit):
    log = catalog_log(requests=360, rate_per_s=5, output_tokens=60)
    log.loc[240:, ["ttft_s", "e2e_s"]] *= 1.5
    timings, row = fit(log, **LIMITS)
    assert row["changed_at_s"] == pytest.approx(log["arrival_s"][240], rel=0.06)
    run = answer(timings, traffic(requests=360, rate_per_s=5, output_tokens=60).iloc[240:])[0]
    assert run["mean_e2e_s"] == pytest.approx(log["e2e_s"][240:].mean(), rel=0.05)


@pytest.mark.slow
def test_limits_that_bind_are_found_and_the_others_are_called_assumed(fit):
    log = served(traffic(requests=300, rate_per_s=40, output_tokens=60), max_num_seqs=12)[LOG_COLUMNS]
    timings, row = fit(log)
    assert timings.limits[:3] == (12, 2048, None) and row["assumed"] == ["max_num_batched_tokens"]
    with pytest.raises(InputError, match="12 requests decode at once, and max_num_seqs is 4"):
        fit(log, max_num_seqs=4)


@pytest.mark.slow
def test_the_least_cached_prefix_that_fits_is_learned_and_a_cell_can_do_without_it(fit):
    trace = traffic(requests=200, rate_per_s=2, prompt_tokens=3000, spread=0.4, output_tokens=30)
    limits = {"max_num_batched_tokens": 128}
    timings, _ = fit(served(trace, shared_prefix_tokens=1500, **limits)[LOG_COLUMNS], **limits)
    assert 500 < timings.limits.shared_prefix_tokens < 1600 and "cached prefix" in timings.verdict.doubts[0]
    cached_s, uncached_s = (
        answer(timings, trace, **each)[0]["mean_ttft_s"] for each in ({}, {"shared_prefix_tokens": 0})
    )
    assert cached_s == pytest.approx(
        served(trace, shared_prefix_tokens=1500, **limits)["ttft_s"].mean(), rel=0.1
    )
    assert uncached_s > 1.3 * cached_s


def test_prompts_of_one_length_show_no_budget_and_no_prefix(fit):
    timings, _ = fit(catalog_log(requests=60, rate_per_s=2, output_tokens=60, spread=0))
    assert (timings.limits.max_num_batched_tokens, timings.limits.shared_prefix_tokens) == (2048, 0)


@pytest.mark.slow
def test_arrivals_in_milliseconds_are_told_from_a_quiet_servers(fit):
    log = catalog_log(requests=240, rate_per_s=10, output_tokens=60)
    with pytest.raises(InputError, match="arrival_s seems to be in milliseconds"):
        fit(log.assign(arrival_s=1000 * log["arrival_s"]), **LIMITS)
    quiet = spoiled(catalog_log(requests=100, rate_per_s=0.01, output_tokens=60))
    assert fit(quiet, **LIMITS)[1]["passed"]
    brief = catalog_log(requests=400, rate_per_s=1, output_tokens=30, seed=2)
    assert fit(brief, **LIMITS)[1]["passed"]


def test_demand_that_failed_is_said(fit):
    answered = catalog_log(requests=100, rate_per_s=2, output_tokens=30).assign(status=200)
    log = pd.concat([answered, answered.assign(status=429)]).sort_values("arrival_s")
    assert "real demand was 2.00 times" in fit(log, **LIMITS)[0].verdict.doubts[0]


def probed(server, **caps):
    def work(client):
        return probe_server(client, Probing(**{"probe_s": 15} | caps), StatedLimits())

    return against(server, work, flavor="vllm")


@pytest.mark.slow
def test_probes_find_the_limits_and_never_repeat_a_prompt():
    server = BatchingServer(step_s=0.03, token_s=0.0005, seats=6, budget=128)
    requests, found = probed(server, probe_s=25)
    assert (found["max_num_seqs"], found["max_num_batched_tokens"]) == (6, 128)
    assert (found["kv_tokens"], found["max_model_len"]) == (64_000, 2048)
    assert len(set(server.prompts)) == len(server.prompts)
    timings, row = fitted(requests, found)
    assert row["held_out"] >= 6 and timings.costs.step == pytest.approx(30, rel=0.5)


@pytest.mark.slow
def test_probes_obey_their_caps_and_say_what_they_could_not_see():
    server, began = BatchingServer(seats=64, has_metrics=False), time.monotonic()
    _, found = probed(server, probe_s=6, max_concurrency=3)
    assert (
        server.most_in_flight <= 3 and found["max_num_seqs"] is None and "no /metrics" in found["doubts"][0]
    )
    assert found["duration_s"] < time.monotonic() - began < 12


@pytest.mark.slow
def test_other_traffic_is_noticed():
    with pytest.raises(InputError, match="Other traffic"):
        probed(BatchingServer(others_per_step=5), probe_s=6)


@pytest.mark.parametrize("deliver", [None, lambda index: False])
def test_a_server_that_does_not_stream_is_told_what_to_do(deliver):
    with pytest.raises(InputError, match=r"proxy_buffering off.*`log`"):
        probed(Streamer(deliver=deliver, gap_s=0.01))
