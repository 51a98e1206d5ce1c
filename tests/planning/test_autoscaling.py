"""A plan that tunes an autoscaler. Each answer is replayed through the public call, on traffic that it never saw."""

import json

import numpy as np
import pandas as pd
import pytest
import yaml
from typer.testing import CliRunner

import inferlab
from days import hill, traffic, worst_hour_pct
from inferlab.cli import app
from inferlab.errors import InputError
from manifests.written import container_of, objects_of
from plans import frame, planned, replayed

ASKED = {
    "model": "Qwen/Qwen3-32B-FP8",
    "objectives": {"ttft_s": 2, "tpot_s": 0.06},
    "tensor_parallel": 1,
    "max_num_seqs": 256,
    "max_num_batched_tokens": 1024,
    "compare": False,
}
# Long prompts need several replicas with few requests, which keeps a test short.
SMALL = ASKED | {"objectives": {"ttft_s": 4, "tpot_s": 0.1}}


@pytest.mark.slow
def test_six_hours_take_at_most_four_fifths_of_the_fixed_fleets_gpu_hours():
    tuned_on, other = (traffic(hill(4, 36), 6, seed, (300, 1501), (40, 301)) for seed in (0, 7))
    fixed = planned(**ASKED, trace=tuned_on).iloc[0]
    option = planned(**ASKED, trace=tuned_on, autoscale={"cold_start_s": 180}).iloc[0]
    run = replayed(option, trace=other)
    assert run.sustained and worst_hour_pct(run, 2, 0.06) >= 90
    assert run.gpu_hours <= 0.8 * 6 * fixed["gpus"]
    assert run.gpu_hours == pytest.approx(option["gpu_hours"], rel=0.05)
    assert option["quick_start_saving_pct"] >= option["saving_pct"]
    # Twice the traffic on the same replicas misses for at least the cold start.
    assert 180 < option["doubling_recovery_s"] < 900 and option["doubling_attainment_pct"] < 75


@pytest.mark.slow
def test_an_option_is_priced_by_its_mean_and_keeps_what_was_stated():
    trace, stated = (
        traffic(hill(0.3, 6), 3),
        {"metric": "kv_cache", "min_replicas": 2, "max_replicas": 7, "scale_down_window_s": 200},
    )
    options = planned(**SMALL, trace=trace, autoscale=stated, gpus={"h100_sxm": {"price_per_gpu_hour": 2}})
    option, run = options.iloc[0], replayed(options.iloc[0], trace=trace)
    (cell,) = json.loads(option["config"])["replay"]["cells"].values()
    assert stated.items() <= cell["autoscale"].items() and 0 < cell["autoscale"]["target"] < 1
    assert (run.gpu_hours, run.attainment_pct) == pytest.approx(
        (option["gpu_hours"], option["attainment_pct"])
    )
    assert option["cost_per_hour"] == pytest.approx(2 * run.gpu_hours / 3, rel=0.01)
    assert option["fixed_cost_per_hour"] == 2 * option["fixed_gpus"]
    assert option["gpus"] == 7 > option["fixed_gpus"] and pd.isna(option["lean_gpus"])
    day = pd.DataFrame(options.attrs["over_time"])
    assert option["worst_minutes_attainment_pct"] <= day["attainment_pct"].min() + 1
    assert day["replicas"].mean() == pytest.approx(option["mean_gpus"], rel=0.01)
    assert day["replicas"].iloc[[0, -1]].tolist() == pytest.approx([2, 2])


@pytest.mark.slow
def test_where_scaling_saves_nothing_the_option_is_the_fixed_fleet(caplog):
    trace = traffic(hill(2.9, 3), 2.1)
    option = planned(**SMALL, trace=trace, autoscale={}).iloc[0]
    assert "saves next to nothing" in option["why_fixed"] and "saves next to nothing" in caplog.text
    assert option["saving_pct"] == 0 and "autoscale" not in option["config"]
    assert replayed(option, trace=trace).sustained


@pytest.mark.slow
def test_a_cold_start_that_no_policy_covers_is_named_and_a_schedule_covers_it():
    trace = traffic(lambda share: np.where((share > 0.7) & (share < 0.95), 4, 0.002), 4)
    option = planned(**SMALL, trace=trace, autoscale={"cold_start_s": 3000}).iloc[0]
    assert "covers a cold start of 3,000 s" in option["why_fixed"] and option["saving_pct"] == 0
    ahead = {"cold_start_s": 3000, "schedule": {0: 1, 2: int(option["replicas"])}, "start_hour": 0.2}
    assert planned(**SMALL, trace=trace, autoscale=ahead).iloc[0]["saving_pct"] > 20


def test_one_replica_has_nothing_to_scale():
    daily = {"peak_per_s": 1, "trough_per_s": 0.1, "hours": 3}
    option = planned(**ASKED, prompt_tokens=200, output_tokens=20, daily=daily, autoscale={}).iloc[0]
    assert option["gpus"] == 1 and "a single replica" in option["why_fixed"]


def test_a_fleet_that_stays_fixed_keeps_the_stated_minimum_and_time_to_start():
    daily, stated = (
        {"peak_per_s": 1, "trough_per_s": 0.1, "hours": 3},
        {"min_replicas": 2, "cold_start_s": 2400},
    )
    options = planned(**ASKED, prompt_tokens=200, output_tokens=20, daily=daily, autoscale=stated)
    objects = objects_of(options.to_dict("records")[0])
    probe = container_of(objects)["startupProbe"]
    assert objects["Deployment"][0]["spec"]["replicas"] == 2
    assert probe["periodSeconds"] * probe["failureThreshold"] > 2400


def test_a_maximum_below_the_busiest_hour_gives_no_option():
    options = planned(**SMALL, trace=traffic(hill(1, 5), 2.1), autoscale={"max_replicas": 2})
    assert options.empty and "max_replicas is 2" in options.attrs["dropped"]["h100_sxm"]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"trace": frame(3000, 1, 100, 10)}, "too short to show a daily cycle"),
        ({"prompt_tokens": 100, "output_tokens": 10, "rate_per_s": 5}, "needs traffic that rises and falls"),
        ({"trace": "t.csv", "autoscale": {"min_replicas": 3, "max_replicas": 2}}, "above max_replicas"),
        ({"trace": "t.csv", "replicas": 3}, "in place of replicas"),
        ({"trace": "t.csv", "survive": "node"}, "size a fixed fleet"),
    ],
)
def test_bad_input(keys, words):
    with pytest.raises(InputError, match=words):
        planned(**{"autoscale": {"cold_start_s": 180}} | keys)


def test_with_two_pools_it_scales_the_one_that_decodes():
    policy = {"metric": "running", "target": 4, "max_replicas": 4}
    run = inferlab.replay(
        model=ASKED["model"],
        gpu="h100_sxm",
        trace=traffic(hill(0.2, 2), 1),
        prefill={"replicas": 2},
        autoscale=policy,
    )
    replicas = run.over_time["replicas"]
    assert run.requests["e2e_s"].notna().all() and replicas.iloc[0] == pytest.approx(1) and replicas.max() > 2
    assert run.gpu_hours == pytest.approx(2 + replicas.mean(), rel=0.02)


def test_the_ranks_of_a_pod_come_and_go_together():
    policy = {"metric": "running", "target": 8, "max_replicas": 3}
    run = inferlab.replay(
        model=ASKED["model"],
        gpu="h100_sxm",
        trace=traffic(hill(0.2, 3), 1),
        data_parallel=2,
        autoscale=policy,
    )
    assert run.over_time["replicas"].max() > 1.5
    assert run.gpu_hours == pytest.approx(2 * run.over_time["replicas"].mean(), rel=0.02)


@pytest.mark.slow
def test_the_command_writes_the_policy_that_it_prints(tmp_path):
    traffic(hill(0.3, 4), 2.1).to_csv(trace := tmp_path / "day.csv", index=False)
    asked = f"plan {ASKED['model']} --gpu h100_sxm=2 --tp 1 --ttft 4 --no-compare --cold-start 120 --trace {trace}"
    result = CliRunner().invoke(
        app, [*asked.split(), "--manifests", str(tmp_path), "--kubernetes", "{name: chat}"]
    )
    printed = " ".join(result.output.split())
    objects = [each for path in tmp_path.rglob("*.yaml") for each in yaml.safe_load_all(path.read_text())]
    (spec,) = [each["spec"] for each in objects if each.get("kind") == "ScaledObject"]
    assert printed.count("Autoscale between") == 1 and "--manifests" not in printed
    assert "doubles at once" in printed
    assert f"keeps {spec['minReplicaCount']} to {spec['maxReplicaCount']} replicas" in printed
    assert spec["scaleTargetRef"]["name"] == "chat"
