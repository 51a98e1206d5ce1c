"""Headroom, launch day and plans on a fitted fleet, against a fleet that shares no code with the simulator."""

import json

import pandas as pd
import pytest

import inferlab
from inferlab.errors import InputError
from inferlab.formats.request_logs import read_log
from inferlab.pipeline.config import load_config
from inferlab.scenario.objectives import Objectives
from inferlab.search.confidence import ready_to_size, step_error
from inferlab.studies.replay.study import search_capacity
from inferlab.studies.replay.what_if import explore
from logged_fleet import attainment, fleet_log, traffic, true_peak
from made_up_logs import LIMITS, LOG_COLUMNS, fitted, served
from metered_fleet import Machine, requests, scraped, served_by
from mock_prometheus import reply_of
from scenarios import scenario_of

OBJECTIVES = {"ttft_s": 1, "tpot_s": 0.05}
KNOWN = {"max_num_batched_tokens": 2048, "shared_prefix_tokens": 0, "kv_blocks": 50_000}
LLAMA = "meta-llama/Meta-Llama-3.1-8B"


@pytest.mark.slow
def test_headroom_is_of_the_peak_and_launch_day_gets_replicas_that_hold(tmp_path):
    quiet, busy = traffic(2, 2000), traffic(12, 3600, seed=1)
    day = pd.concat(
        [quiet, busy.assign(arrival_s=busy["arrival_s"] + quiet["arrival_s"].max())], ignore_index=True
    )
    fleet_log(day, 3).to_csv(tmp_path / "log.csv", index=False)
    timings, _ = fitted(read_log(tmp_path / "log.csv"), **KNOWN)
    (today, one_lost), scenarios, *_ = explore(scenario_of(timings, day, Objectives(**OBJECTIVES)), [4], [])
    assert (today["replicas"], one_lost["replicas"]) == (3, 2)
    assert today["peak_per_s"] == pytest.approx(12, rel=0.05) and today["peak_at_s"] > 900
    for row in (today, one_lost):
        assert row["headroom_times"] == pytest.approx(true_peak(row["replicas"]) / 12, rel=0.15)
    assert [(each["traffic_times"], each["sustained"]) for each in scenarios] == [(1, True)] * 2 + [
        (4, False)
    ] * 2
    needed, launch = scenarios[-1]["replicas_needed"], traffic(48, 6000, seed=2)
    assert attainment(fleet_log(launch, needed)) >= 0.9 > attainment(fleet_log(launch, needed - 2))


@pytest.mark.slow
def test_an_order_allows_for_the_error_of_batches_that_a_light_log_never_saw(tmp_path):
    fleet_log(traffic(1.5, 500)).to_csv(tmp_path / "log.csv", index=False)
    timings, _ = fitted(read_log(tmp_path / "log.csv"), **KNOWN)
    as_seen = scenario_of(timings, traffic(40, 4000), Objectives(**OBJECTIVES), replicas=4)
    tight = ready_to_size(as_seen)
    assert tight.fullest_batch > 4 * timings.verdict.seen.in_flight
    assert step_error(tight).high > step_error(as_seen).high


def test_a_what_if_has_the_replicas_that_its_log_states():
    config = load_config({"timings": {"prod": {"log": "gateway.csv", "replicas": 6}}})
    cells = config.replayed.cells
    assert (cells["prod-as-it-is"].replicas, cells["prod-twice-on-12-replicas"].replicas) == (6, 12)
    assert cells["prod-as-it-is"].trace == "results/timings/prod/log.parquet"


@pytest.mark.parametrize("replay", [{}, {"what_if": {"live": {"timings": "live"}}}])
def test_a_probed_servers_traffic_is_asked_for_and_never_invented(replay):
    config = load_config({"timings": {"live": {"server": "embedded"}}, "replay": replay})
    with pytest.raises(InputError, match=r"replay.what_if.live, give .* a trace, or prompt_tokens"):
        search_capacity(config, {"search": "live"})


@pytest.mark.slow
def test_the_python_calls_take_the_number_of_replicas_and_the_model_of_a_log(tmp_path):
    own = fleet_log(traffic(10, 900), 2, "round_robin").drop(columns="replica").assign(model="chat")
    pd.concat([own, own.assign(model="code")]).to_csv(log := tmp_path / "log.csv", index=False)
    run = inferlab.replay(log=log, model="chat", logged_replicas=2)
    assert set(run.requests["replica"]) == {0, 1}
    assert run.requests["e2e_s"].mean() == pytest.approx(own["e2e_s"].mean(), rel=0.05)
    assert set(inferlab.replay(log=log, model="chat", logged_replicas=2, replicas=3).requests["replica"]) == {
        0,
        1,
        2,
    }


@pytest.mark.slow
def test_a_plan_carries_the_fits_correction_over_to_other_gpus_and_says_so(tmp_path, catalog):
    """Its log is the catalog's own on a slower clock, so it shows that the correction is found, and no more."""
    slower = 1.4
    log = served(traffic(12, 900))[LOG_COLUMNS]
    log[["arrival_s", "ttft_s", "e2e_s"]] *= slower
    log.to_csv(tmp_path / "log.csv", index=False)
    asked = {
        "log": tmp_path / "log.csv",
        "rate_per_s": 60,
        "objectives": OBJECTIVES,
        "compare": False,
    } | LIMITS
    gpus = {"ours": {"price_per_gpu_hour": 2}, "h200_sxm": {"price_per_gpu_hour": 3}}
    options = inferlab.plan(model=LLAMA, gpu="h100_sxm", gpus=gpus, **asked).set_index("gpu")
    assert (
        "extrapolation" in options["doubts"]["h200_sxm"] and "extrapolation" not in options["doubts"]["ours"]
    )
    config = json.loads(options["config"]["h200_sxm"])
    entry, cell = config["timings"]["h200_sxm"], config["replay"]["cells"]["h200_sxm"]
    assert entry["step_time_scale"] == pytest.approx(slower, rel=0.05)
    cell.pop("timings")
    assert inferlab.replay(**entry, **cell).attainment_pct == pytest.approx(
        options["attainment_pct"]["h200_sxm"]
    )

    (split,) = inferlab.plan(model=LLAMA, gpu="h100_sxm", weights="bf16", gpus={"a100_sxm": {}}, **asked)[
        "command"
    ]
    assert split.startswith("vllm serve")
    with pytest.raises(InputError, match="give its entry of `timings` a model and a gpu"):
        inferlab.plan(gpus=gpus, **asked)
    unlike = inferlab.plan(model=LLAMA, gpu="l4", gpus={"h200_sxm": {}}, **asked)
    assert unlike.empty and "too different to extrapolate from" in unlike.attrs["dropped"]["h200_sxm"]


@pytest.mark.slow
def test_the_python_calls_take_a_fleets_metrics_as_their_timings_and_their_traffic(tmp_path):
    asked = requests([2, 4, 6, 4], 300, output=60)
    (export := tmp_path / "metrics.json").write_text(
        reply_of(scraped(served_by(asked, [Machine()] * 2), 1200))
    )
    run = inferlab.replay(prometheus=export)
    assert set(run.requests["replica"]) == {0, 1} and len(run.requests) == pytest.approx(len(asked), rel=0.05)
    options = inferlab.plan(prometheus=export, traffic_scale=8, objectives=OBJECTIVES, compare=False)
    assert options["rate_per_s"].item() == pytest.approx(32, rel=0.05) and options["replicas"].item() > 2
