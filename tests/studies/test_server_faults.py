"""Servers that would make a load's numbers look better than they are."""

import asyncio

import pandas as pd
import pytest

from inferlab.errors import InputError
from inferlab.formats.items import Item
from inferlab.latency import tpot_s
from inferlab.records.journal import Journal
from inferlab.records.tables import as_frame, write_table
from inferlab.report.ledger import Ledger
from inferlab.report.text import plain_text
from inferlab.scenario.objectives import Objectives
from inferlab.studies.concurrency import analyze_generation, analyze_readout, tables
from inferlab.studies.concurrency.check import generation_findings, readout_findings
from inferlab.studies.concurrency.load_decisions import load_decisions
from inferlab.studies.concurrency.measure_generation import measure_generation, sweep_plans, trace_plan
from inferlab.studies.concurrency.measure_readout import measure_readout
from inferlab.studies.concurrency.sameness_decision import sameness_decision
from inferlab.studies.concurrency.settings import Generation, Limits
from scripted_server import Script, Streamer, against

OBJECTIVES = Objectives(ttft_s=2, tpot_s=0.1)
ITEMS = [Item(str(number), f"question {number}", ["x", "y"], 0) for number in range(6)]
TOKENS, GAP_S = 4, 0.15


def stored(folder, spec, **frames):
    """The tables as the report reads them."""
    stamp = {
        "format": 1,
        "spec": spec,
        "models": {},
        "inputs": [],
        "measured_on": [{"device": "server", "name": "s"}],
    }
    for name, (schema, rows) in frames.items():
        write_table(folder / f"{name}.parquet", schema, rows, stamp)
    ledger = Ledger(folder, [str(folder / f"{name}.parquet") for name in frames])
    return [ledger.source(name, "load") for name in frames]


def generate(script, plans=None, journal=None, **settings):
    plans = plans or sweep_plans(
        Generation(**{"levels": [2], "requests": 2, "output_tokens": TOKENS} | settings)
    )
    journal = Journal() if journal is None else journal
    table, windows = against(
        script, lambda client: measure_generation(client, plans, 0, journal), local=False
    )
    requests = table.to_pandas()
    return requests, as_frame(
        analyze_generation.loads(requests, as_frame(windows, tables.WINDOWS), OBJECTIVES), tables.LOADS
    )


def decided(folder, loads):
    (source,) = stored(folder, {"objectives": OBJECTIVES.model_dump()}, loads=(tables.LOADS, loads))
    (decision,) = load_decisions(source, "")
    return decision.answer, plain_text(" ".join(map(str, decision.weaknesses)))


@pytest.mark.parametrize(
    "said",
    [
        {"content": ""},
        {"reasoning": ""},
        {"tool_calls": [{"index": 0, "function": {"arguments": "{"}}]},
        {"refusal": "no"},
    ],
)
@pytest.mark.slow
def test_any_generated_delta_is_a_token(said):
    requests, loads = generate(Streamer(said))
    assert (tpot_s(requests) > 0.1).all() and set(requests["itl_s"].map(len)) == {TOKENS - 1}
    assert loads[["attainment_pct", "held_back", "failed"]].to_numpy().tolist() == [[0, 0, 0]]


@pytest.mark.parametrize("deliver", [lambda index: False, lambda index: index >= 2, None])
@pytest.mark.slow
def test_tokens_that_come_at_once_have_an_unknown_pace_which_meets_nothing(tmp_path, deliver):
    requests, loads = generate(Streamer(deliver=deliver))
    assert tpot_s(requests).isna().all() and (requests["e2e_s"] >= TOKENS * GAP_S).all()
    answer, weaknesses = decided(tmp_path, loads)
    assert loads["attainment_pct"].item() == 0 and "not known" in answer and "came at once" in weaknesses
    latencies = as_frame(analyze_generation.latencies(requests), tables.LATENCIES)
    findings = generation_findings(loads, latencies, Limits(tpot_s={"mean": 100}, e2e_s={"mean": 100}))
    assert [each.holds() for each in findings] == [False, True]


def test_tokens_that_come_in_groups_after_the_first_keep_their_pace():
    requests, _ = generate(Streamer(deliver=lambda index: index % 4 == 0, gap_s=0.05), output_tokens=9)
    assert (tpot_s(requests) > 0.04).all()


@pytest.mark.parametrize("script", [Streamer(tokens=0), Streamer({}, tokens=1, gap_s=0)])
def test_an_empty_answer_fails(script):
    requests, loads = generate(script)
    assert set(requests["failure"]) == {"empty"} and loads["requests_per_s"].item() == 0


def test_cut_prompts_and_short_answers_are_said_with_their_counts(tmp_path):
    _, loads = generate(Streamer(gap_s=0.02, counted=2048, tokens=3), prompt_tokens=8000)
    _, weaknesses = decided(tmp_path, loads)
    assert "truncated 2 prompts" in weaknesses and "2,048 of 8,000" in weaknesses
    assert "answers were short" in weaknesses
    assert not next(
        generation_findings(loads, as_frame([], tables.LATENCIES), Limits(min_attainment_pct=1))
    ).holds()


def test_short_answers_do_not_pass_a_limit_on_end_to_end_latency():
    requests, loads = generate(Streamer(gap_s=0.02, tokens=3), output_tokens=16)
    latencies = as_frame(analyze_generation.latencies(requests), tables.LATENCIES)
    (finding,) = generation_findings(loads, latencies, Limits(e2e_s={"mean": 100}))
    assert not finding.holds() and "ended its answers early" in finding.checked("a").why


def test_a_level_that_fails_below_one_that_holds_is_in_the_answer(tmp_path):
    _, loads = generate(Script(tpot_s=0.005, faults=[None, *[400] * 10]), levels=[1, 8], requests=50)
    answer, weaknesses = decided(tmp_path, loads)
    assert loads["sustained"].tolist() == [False, True] and "up to" not in answer
    assert "A lighter load failed: concurrency 1" in weaknesses


def test_rows_of_a_trace_without_tokens_are_left_out(tmp_path):
    trace = pd.DataFrame(
        {"arrival_s": [0, 0.01, 0.02], "prompt_tokens": [20, 0, 20], "output_tokens": [0, 3, 2]}
    )
    script = Script()
    requests, loads = generate(script, [trace_plan("trace", trace)])
    assert (len(requests), len(script.bodies)) == (1, 2) and "rows of the trace" in decided(tmp_path, loads)[
        1
    ]


def test_a_server_that_dies_fails_the_load_and_finished_loads_are_kept():
    journal, settings = Journal(), {"levels": [1, 2], "requests": 3}
    with pytest.raises(InputError, match="stopped answering during level-2"):
        generate(Script(faults=[*[None] * 5, *[502] * 9]), journal=journal, **settings)
    restarted = Script()
    requests, _ = generate(restarted, journal=journal, **settings)
    assert requests["failure"].isna().all() and len(restarted.bodies) == 1 + 3


class OneAtATime(Script):
    lock = None

    async def _answer(self, request):
        self.lock = self.lock or asyncio.Lock()
        async with self.lock:
            return await super()._answer(request)


def read_out(folder, script, levels=(1, 4)):
    rows, windows = against(
        script, lambda client: measure_readout(client, ITEMS, list(levels), 5, Journal()), local=False
    )
    rows, windows = as_frame(rows, tables.READOUT), as_frame(windows, tables.WINDOWS)
    choices = as_frame(analyze_readout.decisions(rows), tables.DECISIONS)
    *summaries, control = analyze_readout.levels(rows, windows, choices)
    sources = stored(
        folder,
        {},
        levels=(tables.LEVELS, summaries),
        control=(tables.LEVELS, [control]),
        windows=(tables.WINDOWS, windows),
    )
    return sources[0].frame, choices, sameness_decision(*sources, "")


def test_a_thinking_models_letters_are_no_answers(tmp_path):
    levels, choices, decision = read_out(
        tmp_path, Script(letters=lambda _: {"<think>": -1e-8, "A": -18.4, "B": -19})
    )
    assert levels["accuracy"].isna().all() and (levels["unanswered"] == len(ITEMS)).all()
    assert "not known" in decision.answer and "extra_body" in " ".join(map(str, decision.weaknesses))
    limits = Limits(min_accuracy_pct=0, max_changed_answers_pct=100)
    assert [each.holds() for each in readout_findings(levels, choices, None, limits)] == [False] * 3


@pytest.mark.parametrize(("kind", "answer"), [(Script, "changed none"), (OneAtATime, "nothing was batched")])
@pytest.mark.slow
def test_sameness_is_claimed_only_of_a_server_that_batches(tmp_path, kind, answer):
    assert answer in read_out(tmp_path, kind(ttft_s=0.02, tpot_s=0.02))[2].answer


@pytest.mark.slow
def test_a_level_above_the_number_of_items_is_said(tmp_path):
    levels, _, decision = read_out(tmp_path, Script(ttft_s=0.2), levels=(1, 128))
    assert levels["most_in_flight"].tolist() == [1, len(ITEMS)]
    assert "never reached concurrency 128" in plain_text(" ".join(map(str, decision.weaknesses)))


def test_a_check_cannot_take_its_own_output_as_the_reference():
    with pytest.raises(ValueError, match="a copy outside"):
        Limits(max_changed_answers_pct=0, reference="./results/concurrency/decisions.parquet")
