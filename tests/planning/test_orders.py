"""What a buyer is told beside the fleet, and when there is none."""

import json
import math
import re

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import inferlab
from inferlab.cli import app
from inferlab.errors import InputError
from inferlab.planning import hardware
from inferlab.planning.spares import Nodes
from plans import LENGTHS, MODEL, ONE_WAY, best, frame, planned, replayed

BUSY = {
    "prompt_tokens": 1000,
    "output_tokens": 20,
    "rate_per_s": 250,
    "objectives": {"ttft_s": 0.3},
} | ONE_WAY
QUICK = f"plan {MODEL} --prompt-tokens 200 --output-tokens 10 --rate 5 --tp 1".split()
pytestmark = pytest.mark.usefixtures("catalog")


@pytest.fixture(scope="module")
def busy():
    return best(**BUSY)


def printed(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return result.exit_code, " ".join(result.stdout.split()), " ".join(result.stderr.split())


@pytest.mark.slow
def test_the_recommended_fleet_is_larger_than_the_one_that_just_passes_which_is_shown_too(busy):
    lean = int(busy["lean_replicas"])
    assert (
        busy["gpus"] > busy["lean_gpus"] and busy["probability_pct"] >= 90 > busy["lean_probability_pct"] > 20
    )
    assert [replayed(busy, replicas=each).sustained for each in (lean - 1, lean)] == [False, True]


@pytest.mark.slow
def test_a_gpu_that_is_known_only_by_its_peaks_gets_a_wider_margin(busy):
    peaks = {"device_memory_gib": 80, "peak_bandwidth_gb_per_s": 3350, "peak_tflop_per_s": 989}
    described = best(**BUSY, gpus={"mine": peaks})
    assert described["gpus"] / described["lean_gpus"] > busy["gpus"] / busy["lean_gpus"]


@pytest.mark.slow
def test_a_model_that_was_fitted_to_the_users_server_needs_fewer_than_the_catalog(busy, tmp_path):
    rates = np.repeat([4, 12, 20, 8, 22, 16] * 2, 250)
    rng = np.random.default_rng(0)
    sent = frame(3000, 1, rng.integers(500, 1500, 3000), rng.integers(10, 30, 3000))
    sent["arrival_s"] = np.cumsum(rng.exponential(1 / rates))
    served = inferlab.replay(model=MODEL, gpu="h100_sxm", trace=sent, **ONE_WAY).requests
    served[["arrival_s", "prompt_tokens", "output_tokens", "ttft_s", "e2e_s"]].to_csv(
        log := tmp_path / "log.csv"
    )
    fitted = inferlab.plan(log=log, **BUSY, gpus={"ours": {"price_per_gpu_hour": 2}}).iloc[0]
    assert busy["lean_gpus"] - 1 <= fitted["gpus"] < busy["gpus"]
    assert fitted["cost_per_hour"] == 2 * fitted["gpus"] and pd.isna(fitted["command"])


@pytest.mark.slow
def test_spares_and_whole_nodes_are_ordered_when_they_are_asked_for(busy):
    assert best(**BUSY, survive="replica")["gpus"] == busy["replica_loss_gpus"] == busy["gpus"] + 1
    assert best(**BUSY, survive="Node")["gpus"] == busy["node_loss_gpus"]
    whole = best(**BUSY, whole_nodes=True, gpus={"h100_sxm": {"gpus_per_node": 12}})
    assert whole["gpus"] == whole["replicas"] == 12 * math.ceil(busy["gpus"] / 12)
    refused = planned(**BUSY, survive="node", max_gpus=int(busy["gpus"])).attrs["dropped"]["h100_sxm"]
    assert f"it takes {busy['node_loss_gpus']:.0f}: raise max_gpus" in refused


@pytest.mark.parametrize("replica_gpus", [1, 2, 3, 8, 16])
def test_a_spare_node_leaves_enough_replicas_whichever_node_is_lost(replica_gpus):
    nodes = Nodes(8, replica_gpus)
    for needed in range(1, 40):
        ordered, groups = nodes.with_a_spare(needed), math.ceil(needed / nodes.replicas_a_node()) + 1
        assert (
            ordered - math.ceil(ordered / groups) >= needed > ordered - 1 - math.ceil((ordered - 1) / groups)
        )
        assert math.ceil(ordered / groups) <= nodes.replicas_a_node()


@pytest.mark.slow
def test_a_loss_is_survived_at_the_peak_which_the_whole_traces_attainment_would_hide():
    gaps_s = np.random.default_rng(0).exponential(np.repeat([1 / 5, 1 / 50, 1 / 5], [20_000, 3000, 20_000]))
    trace = frame(43_000, 1, 2000, 5).assign(arrival_s=np.cumsum(gaps_s))
    keys = {"objectives": {"ttft_s": 0.5}, **ONE_WAY}
    option = best(trace=trace, **keys)
    left = int(option["replica_loss_gpus"]) - 1
    requests = inferlab.replay(model=MODEL, gpu="h100_sxm", trace=trace, replicas=left, **keys).requests
    assert left > option["gpus"] and requests["ttft_s"][20_000:23_000].quantile(0.9) <= 0.5


@pytest.mark.slow
def test_the_frontier_has_the_fleets_that_those_plans_would_order():
    keys = BUSY | {"rate_per_s": 100, "objectives": {"ttft_s": {"p99": 0.4}, "tpot_s": 0.06}}
    rows = pd.DataFrame(planned(**keys, frontier=True).attrs["frontier"]).set_index(["statistic", "change"])[
        "gpus"
    ]
    assert len(rows) == 8 and all(rows[each].is_monotonic_decreasing for each in ("p99", "p90"))
    assert (
        rows["p99", "halved"]
        == best(**keys | {"objectives": {"ttft_s": {"p99": 0.2}, "tpot_s": 0.06}})["gpus"]
    )
    assert (
        rows["p90", "left out"]
        == best(**keys | {"objectives": {"ttft_s": {"p99": 0.4}, "tpot_s": None}})["gpus"]
    )
    assert rows["p99", "halved"] > rows["p99", "as asked"]


@pytest.mark.slow
def test_without_prices_there_are_options_and_no_winner():
    gpus = ["--gpu", "h100_sxm", "--gpu", "b200_sxm"]
    assert not any(each["is_recommended"] for each in json.loads(printed(*QUICK, *gpus, "--json")[1]))
    _, text, _ = printed(*QUICK, *gpus)
    assert "is recommended over another" in text and " or " in text.splitlines()[0]
    assert printed(*QUICK, "--gpu", "h100_sxm=2", "--gpu", "b200_sxm=3")[1].startswith(
        "Order 1 H100 SXM GPU "
    )


@pytest.mark.slow
def test_the_verdict_names_a_cheaper_architecture():
    chats = f"plan {MODEL} --prompt-tokens 600 --output-tokens 20 --rate 60 --tp 1 --gpu h100_sxm=2".split()
    text = printed(*chats, "--sessions", "{turns: 12, think_s: 2}")[1]
    found = re.match(r"Order (\d+) H100 SXM GPUs, or (\d+) H100 SXM GPUs? with a cache- and load-aware", text)
    assert int(found[2]) < int(found[1]) and "no shared prefixes" not in text


def test_too_many_prompts_beyond_the_context_are_named_at_once_and_only_once(tmp_path, monkeypatch):
    monkeypatch.delattr(hardware, "candidates_or_reason")
    prompts = np.where(np.arange(1000) % 100 < 3, 50_000, 500)
    frame(1000, 5, prompts, 20).to_csv(trace := tmp_path / "trace.csv", index=False)
    code, text, said = printed("plan", MODEL, "--trace", trace, "--attainment", 99)
    assert (code, text) == (1, "") and said.count("No fleet") == 1 and ". " not in said
    assert re.match(
        r"No fleet .* 3% of the requests are longer than the model's context of 40,960.*--cap-tokens", said
    )
    assert "context of 50,020 tokens" in said and "under 97%" in said


@pytest.mark.slow
def test_the_gpu_that_came_nearest_is_named_first_with_objectives_that_it_meets():
    keys = LENGTHS | ONE_WAY | {"gpus": {"l40s": {}, "h200_sxm": {}, "a100_sxm": {}}}
    (gpu, reason), *_ = planned(**keys, objectives={"tpot_s": 0.001}).attrs["dropped"].items()
    needed_s = float(re.search(r"p90 TPOT of ([\d.]+) s", reason.partition(". ")[0])[1])
    assert planned(**keys, objectives={"tpot_s": 1.1 * needed_s})["gpu"].tolist() == [gpu] == ["h200_sxm"]


@pytest.mark.slow
def test_objectives_that_only_an_exact_estimate_meets_get_no_order_and_name_the_fleet_that_might_do():
    keys = LENGTHS | ONE_WAY
    alone = inferlab.replay(model=MODEL, gpu="h100_sxm", prompt_tokens=200, output_tokens=10, concurrency=1)
    objectives = {"tpot_s": 1.08 * alone.requests["tpot_s"].max()}
    reason = planned(**keys, objectives=objectives).attrs["dropped"]["h100_sxm"]
    assert re.search(r"confidence of 90%: the smallest that might just do has \d+ GPUs", reason)
    assert len(planned(**keys, objectives=objectives, confidence_pct=50)) == 1


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"confidence_pct": 0.9}, "confidence_pct.*greater than or equal to 50"),
        ({"survive": "node", "replicas": 3}, "leave replicas out"),
        ({"gpus": {"h100_sxm": {}, "NVIDIA H100 80GB HBM3": {}}}, "h100_sxm is given twice"),
        ({"timings": "prod"}, "as `log`"),
    ],
)
def test_a_plan_that_contradicts_itself_is_refused(keys, said):
    with pytest.raises(InputError, match=said):
        planned(**LENGTHS | keys)
