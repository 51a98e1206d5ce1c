import json
import re
import shlex
from itertools import product

import pytest
from inferlab.planning.search import least_count
from inferlab.scenario.basis import basis_of
from typer.testing import CliRunner

from inferlab.architecture.described import describe_model
from inferlab.cli import app
from inferlab.pipeline.config import load_config
from inferlab.planning.fleets import plan_fleets
from inferlab.planning.recipes import serve_command
from inferlab.planning.settings import Plan
from inferlab.scenario.attainment import meets
from inferlab.scenario.deployment import Deployment
from inferlab.scenario.trace import prepare_trace, synthetic_trace
from inferlab.scenario.traffic import Synthetic
from inferlab.studies.replay.cell import replay_cell
from inferlab.timings.catalog.timings import CatalogTimings

MODEL = "Qwen/Qwen3-8B"
SPACE = {"tensor_parallel": [1, 2], "max_num_seqs": [8, 64], "max_num_batched_tokens": [512, 4096]}
LENGTHS = {"prompt_tokens": 200, "output_tokens": 10, "rate_per_s": 5}
pytestmark = pytest.mark.usefixtures("catalog")


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    """Long enough to be searched on samples."""
    path = tmp_path_factory.mktemp("plan") / "my trace.csv"
    drawn = synthetic_trace(
        Synthetic(requests=3000, prompt_tokens=900, output_tokens=12, burstiness=2, spread=0.9)
    )
    drawn[["arrival_s", "prompt_tokens", "output_tokens"]].to_csv(path, index=False)
    return str(path)


def replayed(config, **changes):
    """The attainment of a pasted option, and whether it is sustained."""
    ((name, cell),) = config.replay.cells.items()
    source, cell = config.timings[name], cell.model_copy(update=changes)
    shape, sizing = describe_model(config.timings[name].model)
    basis = basis_of(CatalogTimings(name, shape, source.applied_to(sizing), source.device()), cell)
    requests, _, run = replay_cell(prepare_trace(cell.trace, cell), basis)
    attainment_pct = 100 * meets(requests, cell.objectives).mean()
    return attainment_pct, attainment_pct >= cell.objectives.attainment_pct and not run["overloaded"]


@pytest.mark.parametrize("objectives", [{"ttft_s": 0.3, "tpot_s": 0.1}, {"ttft_s": 3, "tpot_s": 0.02}])
@pytest.mark.slow
def test_no_fleet_of_fewer_gpus_meets_the_objectives_and_a_pasted_option_gives_its_numbers(trace, objectives):
    plan = Plan(
        model=MODEL, trace=trace, rate_per_s=120, objectives=objectives, gpus={"h100_sxm": {}}, **SPACE
    )
    (option,) = plan_fleets(plan)[0].to_pylist()
    config = load_config(json.loads(option["config"]))
    assert option["gpus"] > 2 and replayed(config) == (pytest.approx(option["attainment_pct"]), True)
    (cell,) = config.replay.cells.values()
    assert replayed(config, rate_scale=cell.rate_scale * (1 + option["headroom_pct"] / 100))[1]
    assert option["cautious_gpus"] >= option["gpus"]
    for values in product(*SPACE.values()):
        flags = dict(zip(SPACE, values, strict=True))
        assert not replayed(config, replicas=(option["gpus"] - 1) // flags["tensor_parallel"], **flags)[1]


@pytest.mark.slow
def test_headroom_ends_where_a_short_trace_would_overload_the_server():
    lengths = LENGTHS | {"prompt_tokens": 1000, "rate_per_s": 12, "objectives": {"ttft_s": 60, "tpot_s": 1}}
    (option,) = plan_fleets(Plan(model=MODEL, gpus={"h100_sxm": {}}, **SPACE, **lengths))[0].to_pylist()
    config = load_config(json.loads(option["config"]))
    scale = 1 + option["headroom_pct"] / 100
    assert option["limit"] == "throughput"
    assert [replayed(config, rate_scale=scale * more)[1] for more in (1, 1.05)] == [True, False]


@pytest.mark.slow
def test_a_few_requests_at_a_high_rate_get_the_fleet_that_could_keep_it_up(tmp_path):
    path = tmp_path / "short.csv"
    path.write_text(
        "arrival_s,prompt_tokens,output_tokens\n" + "".join(f"{at},1000,50\n" for at in range(40))
    )
    plan = Plan(model=MODEL, trace=str(path), rate_per_s=300, gpus={"h100_sxm": {}}, tensor_parallel=[1])
    (option,) = plan_fleets(plan)[0].to_pylist()
    at_peak = 300 * 1050 * 2 * 7e9 / 989e12
    assert at_peak < option["gpus"] < 2.5 * at_peak


@pytest.mark.parametrize("guess", [1, 7, 30])
def test_the_least_count_is_found_from_any_guess(guess):
    found = [least_count(lambda count, least=least: count >= least, guess, 20) for least in range(1, 22)]
    assert found == [*range(1, 21), None]


@pytest.mark.slow
def test_the_command_ranks_by_cost_and_says_why_a_gpu_is_left_out():
    arguments = f"plan {MODEL} --weights FP8 --prompt-tokens 200 --output-tokens 10 --rate 5 --tp 1".split()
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
        ({"objectives": {"tpot_s": 0.0005}}, "even with each request alone.*nearest is TP 8.*tpot_s 0.00"),
        ({"tensor_parallel": [3]}, "does not divide.*nearest"),
        ({"rate_per_s": 900, "prompt_tokens": 4000, "max_gpus": 2}, "up to 2 of h100_sxm.*Raise max_gpus"),
        ({"prompt_tokens": 90_000}, "longer than the model's context.*cap_tokens"),
    ],
)
def test_a_plan_with_no_option_says_the_nearest_thing_that_would_work(monkeypatch, changes, said):
    monkeypatch.setattr("inferlab.planning.traffic.MOST_DRAWN", 500)
    options, (dropped,) = plan_fleets(Plan(**{"model": MODEL, "gpus": {"h100_sxm": {}}} | LENGTHS | changes))
    assert options.num_rows == 0 and re.search(said, dropped["reason"])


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
    plan = Plan(model=model, kv_cache="fp8", **precisions, **LENGTHS)
    command = serve_command(plan, describe_model(model)[1], Deployment(data_parallel=4, expert_parallel=4))
    assert shlex.split(command)[2:5] == start
    assert "--data-parallel-size 4 --enable-expert-parallel --kv-cache-dtype fp8" in command
