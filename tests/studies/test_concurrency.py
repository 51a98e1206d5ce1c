import itertools
import math

import numpy as np
import pandas as pd
import pytest

from inferlab.errors import InputError
from inferlab.formats.items import Item, read_items
from inferlab.latency import statistics
from inferlab.records.journal import Journal
from inferlab.records.tables import as_frame
from inferlab.scenario.objectives import Objectives
from inferlab.studies.concurrency import analyze_generation, analyze_readout, tables
from inferlab.studies.concurrency.load_summary import energy
from inferlab.studies.concurrency.measure_generation import measure_generation, sweep_plans
from inferlab.studies.concurrency.measure_readout import measure_readout
from inferlab.studies.concurrency.settings import Generation
from inferlab.workflow_root import WORKFLOW_ROOT
from scripted_server import Script, against

ITEMS = [Item("same id", f"question {number}", ["x", "y", "z"], 0) for number in range(8)]


def readout(script, journal=None, **server):
    journal = Journal() if journal is None else journal
    rows, windows = against(
        script, lambda client: measure_readout(client, ITEMS, [1, 4], 5, journal), local=False, **server
    )
    return as_frame(rows, tables.READOUT), as_frame(windows, tables.WINDOWS)


def summarized(rows, windows):
    decided = as_frame(analyze_readout.decisions(rows), tables.DECISIONS)
    return as_frame(analyze_readout.levels(rows, windows, decided), tables.LEVELS).set_index("load"), decided


def test_letters_are_merged_and_floored():
    tokens, logprobs = ["A", " B", "B", "a"], np.log([0.3, 0.2, 0.2, 0.25]).tolist()
    reading = analyze_readout.read_letters(tokens, logprobs, 3)
    assert (reading["choice"], reading["floored_letters"], reading["letter_logprobs"][2]) == ("B", "C", -30)
    assert reading["probabilities"] == pytest.approx([3 / 7, 4 / 7, 0])
    assert analyze_readout.read_letters(["The", "D"], [-1, -2], 3)["choice"] is None


def test_an_answer_that_changes_under_load_is_found_by_position():
    answers = itertools.count()

    def letters(script):
        return {"A": -0.8, "B": -0.7} if next(answers) == 1 + 8 + 7 else {"A": -0.7, "B": -0.75}

    levels, decided = summarized(*readout(Script(letters=letters, cached_tokens=3)))
    assert levels["n_differs"].to_dict() == {"level-1": 0, "level-4": 1, "control": 0}
    assert levels["accuracy"].tolist() == [1, 7 / 8, 1] and (levels["cache_hits"] == 8).all()
    (changed,) = decided[decided["differs"]].itertuples()
    assert (changed.choice, changed.drift_nats, changed.reference_margin_nats) == (
        "B",
        pytest.approx(0.1),
        pytest.approx(0.05),
    )
    assert levels["gross_decision_j"].isna().all() and "remote" in levels["energy_reason"].iloc[0]


def test_failures_are_counted_and_are_neither_wrong_nor_different():
    levels, _ = summarized(*readout(Script(faults=[None, 503, "no logprobs", *[None] * 6, *[429] * 8])))
    assert levels["failed"].tolist() == [2, 8, 0] and levels.loc["level-1", "accuracy"] == 1
    assert levels.loc["level-4", ["accuracy", "n_differs", "median_latency_s"]].isna().all()


def test_prompts_that_differ_between_levels_are_refused():
    rows, windows = readout(Script())
    rows.loc[10, "prompt_sha256"] = "other"
    with pytest.raises(InputError, match="position 2"):
        summarized(rows, windows)


def test_finished_levels_are_not_measured_again():
    journal, second = Journal(), Script()
    first, _ = readout(Script(), journal)
    pd.testing.assert_frame_equal(readout(second, journal)[0], first)
    assert len(second.bodies) == 1  # the warm-up


def test_generation_sends_fresh_prompts_of_the_asked_length():
    script = Script(tpot_s=0.03, faults=[None, "closed"])  # tokens that come at once reveal no gaps
    plans = sweep_plans(
        Generation(levels=[2], rates_per_s=[200], requests=5, prompt_tokens=40, output_tokens=6)
    )
    table, _ = against(
        script, lambda client: measure_generation(client, plans, 0, Journal()), flavor="vllm", local=False
    )
    requests = table.to_pandas()
    good = requests[requests["failure"].isna()]
    assert len(good) == 9 and set(good["prompt_tokens"]) == {40} and set(good["itl_s"].map(len)) == {5}
    assert (
        len({body["messages"][0]["content"] for body in script.bodies}) == 11
        and script.bodies[-1]["ignore_eos"]
    )
    assert requests[requests["failure"].notna()][["ttft_s", "e2e_s"]].isna().all(axis=None)


def test_goodput_and_tpot_follow_vllms_definitions():
    rows = [
        {"ttft_s": 0.5, "e2e_s": 1.5, "output_tokens": 11},
        {"ttft_s": 0.5, "e2e_s": 0.5, "output_tokens": 1},
        {"ttft_s": 0.5, "e2e_s": 2.0, "output_tokens": 11},
        {"failure": "cut"},
    ]
    shared = {"load": "a", "kind": "level", "offered": 1.0, "position": 0, "lag_s": 0.0, "itl_s": []}
    requests = as_frame(
        [shared | row | {"arrival_s": 2.0 * i, "ended_s": 2.0 * i + 2} for i, row in enumerate(rows)],
        tables.REQUESTS,
    )
    windows = as_frame(
        [{"load": "a", "window_s": 8.0, "client_cpu_s": 0.0, "cache_defeated": True}], tables.WINDOWS
    )
    (load,) = analyze_generation.loads(requests, windows, Objectives(ttft_s=1, tpot_s=0.1, attainment_pct=50))
    assert (load["requests_per_s"], load["goodput_per_s"], load["output_tokens_per_s"]) == (
        3 / 8,
        2 / 8,
        23 / 8,
    )
    assert (load["failed"], load["attainment_pct"], load["missed_objectives"]) == (1, 50, None)
    assert (load["requests_needed"], load["sustained"], load["highest_sustained"]) == (10, False, False)
    tpot = next(row for row in analyze_generation.latencies(requests) if row["metric"] == "tpot_s")
    assert (tpot["samples"], tpot["value_s"]) == (2, pytest.approx(0.125))


def test_energy_is_gross_and_net_of_idle():
    window = pd.Series(
        {"energy_j": 500.0, "idle_w": 20.0, "window_s": 10.0, "meter": "m", "energy_reason": None}
    )
    assert energy(window, "decision", 100).items() >= {"gross_decision_j": 5, "net_decision_j": 3}.items()


def test_percentile_intervals_cover_the_truth_and_thin_tails_are_marked():
    rng = np.random.default_rng(0)
    runs = [statistics("e2e_s", rng.exponential(size=200)) for _ in range(200)]
    assert (
        np.mean([p95["value_low_s"] <= -math.log(0.05) <= p95["value_high_s"] for _, _, p95, _ in runs])
        > 0.93
    )
    assert [row["too_few"] for row in runs[0]] == [False, False, False, True]


def test_the_shipped_items_labels_are_what_computation_gives():
    items = read_items(WORKFLOW_ROOT / "data/items/computed.jsonl")
    for item in items:
        answer = max(item.options, key=int) if "largest" in item.text else min(item.options)
        if item.text.startswith("What is"):
            answer = str(eval(item.text[8:-1]))
        assert item.options[item.label] == answer
    assert len(items) == 100


def test_without_a_token_count_the_objectives_are_unknown_and_not_missed():
    shared = {
        "load": "a",
        "kind": "level",
        "offered": 1.0,
        "lag_s": 0.0,
        "itl_s": [],
        "ttft_s": 0.1,
        "e2e_s": 1.0,
    }
    requests = as_frame(
        [shared | {"position": n, "arrival_s": n, "ended_s": n + 1} for n in range(4)], tables.REQUESTS
    )
    windows = as_frame(
        [{"load": "a", "window_s": 4, "client_cpu_s": 0, "cache_defeated": True}], tables.WINDOWS
    )
    assert "attainment_pct" not in analyze_generation.loads(requests, windows, Objectives())[0]
    assert analyze_generation.loads(requests, windows, Objectives(tpot_s=None))[0]["attainment_pct"] == 100
