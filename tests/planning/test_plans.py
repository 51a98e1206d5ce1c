import json
import re
import shlex

import numpy as np
import pytest
from typer.testing import CliRunner

from inferlab.architecture.described import describe_model
from inferlab.architecture.gpus import GPUS
from inferlab.cli import app
from inferlab.planning import fleets, options
from inferlab.planning.hardware import Catalog
from inferlab.planning.recipes import serve_command
from inferlab.planning.settings import Plan
from inferlab.scenario.drawn import synthetic_trace
from inferlab.scenario.traffic import Synthetic
from inferlab.search import confidence
from inferlab.search.confidence import Odds
from inferlab.search.fleet_size import most_replicas
from inferlab.timings.catalog.timings import CatalogTimings
from plans import LENGTHS, MODEL, ONE_WAY, best, frame, planned, replayed
from scenarios import scenario_of

SPACE = {"tensor_parallel": [1, 2], "max_num_seqs": [8, 64], "max_num_batched_tokens": [512, 4096]}
pytestmark = pytest.mark.usefixtures("catalog")


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    """Bursty, and far slower than the plans ask for."""
    path = tmp_path_factory.mktemp("plan") / "my trace.csv"
    drawn = synthetic_trace(
        Synthetic(requests=3000, rate_per_s=20, prompt_tokens=900, output_tokens=12, burstiness=2, spread=0.9)
    )
    drawn[["arrival_s", "prompt_tokens", "output_tokens"]].to_csv(path, index=False)
    return str(path)


@pytest.mark.parametrize(
    "objectives",
    [
        {"ttft_s": 0.3, "tpot_s": 0.1},
        {"ttft_s": 3, "tpot_s": 0.02},
        {"ttft_s": {"p99": 0.5}, "tpot_s": {"p95": 0.05}},
    ],
)
@pytest.mark.slow
def test_no_fleet_of_fewer_gpus_meets_the_objectives_and_a_pasted_option_gives_its_numbers(trace, objectives):
    option = best(trace=trace, rate_per_s=120, objectives=objectives, **SPACE)
    run = replayed(option)
    assert option["gpus"] > 2 and run.sustained and run.attainment_pct == option["attainment_pct"]
    assert run.requests["ttft_s"].quantile(0.99) == option["p99_ttft_s"]
    more = [120 * (1 + option["headroom_pct"] / 100) * each for each in (1, 1.05)]
    assert [replayed(option, rate_per_s=rate).sustained for rate in more] == [True, False]
    plan = Plan(
        model=MODEL, trace=trace, rate_per_s=120, objectives=objectives, gpus={"h100_sxm": {}}, **SPACE
    )
    hardware = Catalog(*describe_model(MODEL)).hardware(plan, "h100_sxm", fleets.demand_of(plan), None)
    odds = Odds(hardware.candidates[0], 90)
    assert len(hardware.candidates) == 8 and option["probability_pct"] >= 90
    for each in hardware.candidates:
        for replicas in range(most_replicas(each, option["gpus"] - 1)):
            assert not odds.is_confident(each.with_replicas(replicas + 1))


@pytest.mark.slow
def test_headroom_ends_where_the_server_would_be_overloaded():
    option = best(
        **SPACE,
        **LENGTHS | {"prompt_tokens": 1000, "rate_per_s": 12},
        objectives={"ttft_s": 600, "tpot_s": 1},
    )
    assert option["limit"] == "throughput"
    assert 1 <= replayed(option).saturation_per_s / (12 * (1 + option["headroom_pct"] / 100)) < 1.06


@pytest.mark.slow
def test_a_few_requests_at_a_high_rate_get_the_fleet_that_could_keep_it_up():
    option = best(trace=frame(40, 1, 1000, 50), rate_per_s=300, tensor_parallel=1, routing="round_robin")
    at_peak = 300 * 1050 * 2 * 7e9 / 989e12
    assert at_peak < option["gpus"] < 2.5 * at_peak and "repeated" in option["traffic_note"]


@pytest.mark.slow
def test_a_short_trace_at_a_higher_rate_gets_the_fleet_that_long_traffic_of_that_rate_needs():
    keys = {"objectives": {"ttft_s": 1, "tpot_s": 0.01}, **ONE_WAY}
    short = best(trace=frame(500, 5, 500, 300), rate_per_s=150, **keys)
    long = best(trace=frame(90_000, 150, 500, 300), **keys)
    assert short["gpus"] == pytest.approx(long["gpus"], abs=1) and long["gpus"] > 5


@pytest.mark.slow
def test_a_limit_on_the_gpus_drops_no_fleet_whose_prompts_are_cached():
    trace = frame(400, 30, 8000, 50, cached_tokens=7800)
    unlimited = best(trace=trace, **ONE_WAY)["gpus"]
    assert best(trace=trace, max_gpus=unlimited, **ONE_WAY)["gpus"] == unlimited
    assert best(trace=trace.drop(columns="cached_tokens"), **ONE_WAY)["gpus"] > 2 * unlimited


@pytest.mark.parametrize("period", [16, 20])
@pytest.mark.slow
def test_a_rhythm_of_long_prompts_gets_a_fleet_wherever_the_trace_starts(period):
    trace = frame(2000, 6, np.where(np.arange(2000) % period, 600, 30_000), 12)
    keys = {"objectives": {"ttft_s": 0.5}, "routing": "round_robin", **ONE_WAY}
    assert best(trace=trace, **keys)["gpus"] == pytest.approx(best(trace=trace[1:], **keys)["gpus"], abs=1)


@pytest.mark.slow
def test_a_winner_of_nearly_a_thousand_replicas_is_planned_with_its_figure():
    keys = {"prompt_tokens": 10, "output_tokens": 2, "concurrency": 800, "max_gpus": 1024}
    plan = Plan(
        model=MODEL,
        gpus={"h100_sxm": {}},
        **ONE_WAY | keys | {"max_num_seqs": 1},
        routing="least_loaded",
        objectives={"ttft_s": 0.028},
        confidence_pct=50,
        frontier=False,
    )
    found = fleets.search_fleets(
        plan, Catalog(*describe_model(MODEL)), fleets.demand_of(plan), None, is_study=True
    )
    assert 682 < found.winners[0]["gpus"] <= 800 and max(each["replicas"] for each in found.trials) == 1024


@pytest.mark.slow
def test_routing_reaches_a_plan_and_a_list_of_routers_is_a_sweep():
    rng = np.random.default_rng(0)
    trace = frame(6000, 50, 4200, 20, hash_ids=[[user] * 8 for user in rng.integers(300, size=6000).tolist()])
    gpus = {name: best(trace=trace, routing=name, **ONE_WAY)["gpus"] for name in ("random", "prefix_aware")}
    assert best(trace=trace, **ONE_WAY)["gpus"] == gpus["random"] > gpus["prefix_aware"]
    swept = best(trace=trace, routing=list(gpus), **ONE_WAY)
    assert (swept["routing"], swept["gpus"]) == ("prefix_aware", gpus["prefix_aware"])


@pytest.mark.slow
def test_stated_replicas_are_the_only_sizes_that_are_tried():
    assert best(**LENGTHS, **ONE_WAY, replicas=[3, 5])["gpus"] == 3
    assert (
        "stated numbers"
        in planned(**LENGTHS | {"rate_per_s": 900}, **ONE_WAY, replicas=1).attrs["dropped"]["h100_sxm"]
    )


@pytest.mark.slow
def test_the_command_takes_a_percentile_for_each_metric_and_a_router():
    arguments = (
        f"plan {MODEL} --prompt-tokens 1000 --output-tokens 20 --rate 60 --tp 1 --gpu h100_sxm".split()
    )
    arguments += "--ttft p99=0.2 --tpot p95=0.03 --routing least_loaded".split()
    (option,) = json.loads(CliRunner().invoke(app, [*arguments, "--json"], catch_exceptions=False).stdout)
    requests = replayed(option).requests
    assert option["p99_ttft_s"] <= 0.2 and requests["tpot_s"].quantile(0.95) <= 0.03
    least = option["lean_replicas"] or option["replicas"]
    assert option["routing"] == "least_loaded" and not replayed(option, replicas=least - 1).sustained
    assert "p99 TTFT ≤ 0.2 s, p95 TPOT ≤ 0.03 s" in " ".join(
        CliRunner().invoke(app, arguments).stdout.split()
    )


def test_objectives_that_no_size_meets_are_refused_before_any_search(monkeypatch):
    monkeypatch.delattr(confidence, "smallest_fleet")
    monkeypatch.delattr(options, "smallest_fleet")
    assert planned(**LENGTHS, **ONE_WAY, objectives={"ttft_s": {"p99": 0.001}}).empty


@pytest.mark.slow
def test_the_command_ranks_by_cost_and_says_why_a_gpu_is_left_out():
    arguments = f"plan {MODEL} --weights FP8 --prompt-tokens 200 --output-tokens 10 --rate 5 --tp 1".split()
    arguments += ["--kv-cache", "fp8_e4m3"]
    arguments += ["--gpu", "h100_sxm=3", "--gpu", "l40s=0.9", "--gpu", "a100_sxm=0.1", "--gpu", "h200_sxm"]
    result = CliRunner().invoke(app, [*arguments, "--json"], catch_exceptions=False)
    options = json.loads(result.stdout)
    assert [(each["gpu"], each["cost_per_hour"]) for each in options] == [
        ("l40s", 0.9),
        ("h100_sxm", 3),
        ("h200_sxm", None),
    ]
    assert options[0]["cost_per_million_tokens"] == pytest.approx(0.9 / (5 * 10 * 3600) * 1e6, rel=0.03)
    assert "a100_sxm lacks fp8" in result.stderr
    printed = CliRunner().invoke(app, [*arguments[:-6]], catch_exceptions=False).stdout
    assert options[1]["command"] in printed and "Estimates for" in printed


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        (
            {"model": "meta-llama/Meta-Llama-3.1-405B"},
            "does not fit on 8 of h100_sxm.*at TP 16, or with fp8 weights",
        ),
        (
            {"objectives": {"tpot_s": 0.0005}},
            "even with each request alone.*nearest is TP 8.*p90 TPOT of 0.00",
        ),
        ({"tensor_parallel": [3]}, "does not divide.*nearest"),
        ({"rate_per_s": 900, "prompt_tokens": 4000, "max_gpus": 2}, "up to 2 of h100_sxm.*raise max_gpus"),
        (
            {"rate_per_s": 9000, "prompt_tokens": 8000, "tensor_parallel": [1], "max_gpus": 2},
            "up to 2 of h100_sxm.*second: split the traffic between several plans",
        ),
        ({"prompt_tokens": 90_000}, "longer than the model's context.*cap_tokens"),
    ],
)
@pytest.mark.slow
def test_a_plan_with_no_option_says_the_nearest_thing_that_would_work(changes, said):
    options = planned(**LENGTHS | changes)
    assert options.empty and re.search(said, options.attrs["dropped"]["h100_sxm"])


@pytest.mark.parametrize(
    ("model", "precisions", "start"),
    [
        ("Qwen/Qwen3-30B-A3B", {"weights": "fp8"}, ["Qwen/Qwen3-30B-A3B", "--quantization", "fp8"]),
        (
            "Qwen/Qwen3-30B-A3B-FP8",
            {"weights": "fp8"},
            ["Qwen/Qwen3-30B-A3B-FP8", "--tensor-parallel-size", "1"],
        ),
        ("Qwen/Qwen3-30B-A3B", {"weights": "int4"}, ["YOUR_INT4_CHECKPOINT", "--tensor-parallel-size", "1"]),
    ],
)
def test_the_serve_command_runs_the_precision_that_was_planned(model, precisions, start):
    timings = CatalogTimings("h100", *describe_model(model), GPUS["h100_sxm"])
    scenario = scenario_of(timings, kv_cache="fp8", **precisions, data_parallel=4, expert_parallel=4)
    command = serve_command(model, timings.sizing, scenario)
    assert shlex.split(command)[2:5] == start
    assert "--data-parallel-size 4 --enable-expert-parallel --kv-cache-dtype fp8" in command
