"""The cost of a cure, with a known truth."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from benchmarks import sampler_race
from inferlab.engine.settings import SamplerSettings
from inferlab.formats.chats import Answer
from inferlab.formats.items import Item
from inferlab.formats.prompts import read_prompts
from inferlab.formats.tool_calls import ToolCall
from inferlab.records.journal import Journal
from inferlab.studies.sampling.analyze import checks_of, score, score_checks
from inferlab.studies.sampling.analyze_checks import check_rows
from inferlab.studies.sampling.analyze_sweep import Comparison
from inferlab.studies.sampling.check_plan import plan_checks
from inferlab.studies.sampling.checked_sweep import CheckedSweep
from inferlab.studies.sampling.checks import FIRST_ROUND
from inferlab.studies.sampling.computed_prompts import prompt_of_item, prompt_with_a_result
from inferlab.studies.sampling.expectations import Expected, passes
from inferlab.studies.sampling.harm import Harm
from inferlab.studies.sampling.plan import cells_of
from inferlab.studies.sampling.settings import Generating
from inferlab.studies.sampling.sweep import Sweep
from inferlab.studies.sampling.tables import CHECK_ANSWERS
from looping_model import GERMAN, SCHEMA, answer_to, write_log


def swept(tmp_path, faults, temperature=1, max_pairs=200, checks_all=False):
    """Every setting but the first cures the loops, and a later one is harsher."""
    samplers = {
        name: SamplerSettings(temperature=temperature, repetition_penalty=1 + place / 10)
        for place, name in enumerate(["base", *faults])
    }
    prompts, generating = read_prompts(write_log(tmp_path / "log.jsonl")), Generating(samples=2)
    sweep = Sweep(cells := cells_of(prompts, generating), samplers, stops_early=True)
    pools = plan_checks(prompts, [], generating, cells[0].length, max_pairs)
    checked, journal = CheckedSweep(sweep, pools, samplers, 0.1, checks_all), Journal()
    while orders := checked.next_round():
        for order in orders:
            cell = order.cell
            text, calls, reason = answer_to(cell.prompt.text, cell.seed, order.setting)
            answer = {
                "text": text,
                "tool_calls": json.dumps(calls) if calls else None,
                "finish_reason": reason,
            }
            counts = {
                "n_tokens": 90,
                "limit_tokens": 90,
                "token_ids": [1],
                "reasoning": None,
                "logprob_nats": -1.0,
            }
            journal.record(order.key(), [answer | counts])
        checked.take(orders, journal)
    answers = [row | score_checks(row) for row in checked.answers(CHECK_ANSWERS.names)]
    checks = checks_of(answers, checked.sizes, samplers, 0.1)
    comparison = Comparison(score(pd.DataFrame(sweep.answers())), samplers, len(cells), checks)
    recommended = [row["setting"] for row in comparison.costs("vllm") if row["recommended"]]
    return recommended, pd.DataFrame(check_rows(checks)), comparison.outcome()


@pytest.mark.parametrize(
    ("fault", "check"),
    [
        ("breaks JSON", "json_valid"),
        ("breaks the user's JSON", "json_valid"),
        ("breaks calls", "tool_calls_valid"),
        ("changes language", "language_kept"),
        ("rambles", "finished"),
        ("miscounts", "right"),
    ],
)
def test_a_penalty_that_cures_loops_and_harms_answers_gives_way_to_a_harsher_one(tmp_path, fault, check):
    recommended, rows, _ = swept(tmp_path, [fault, "harmless"])
    assert recommended == ["harmless"]
    assert set(map(tuple, rows[rows["outcome"] == "harmed"][["setting", "check"]].to_numpy())) == {
        (fault, check)
    }
    assert (rows[rows["setting"] == "harmless"]["harm_high_pct"] < 10).all()


@pytest.mark.parametrize("temperature", [0, 1])
def test_a_penalty_that_cures_loops_and_breaks_json_is_not_recommended(tmp_path, temperature):
    assert swept(tmp_path, ["breaks JSON"], temperature)[0] == []


def test_greedy_settings_answer_each_prompt_once(tmp_path):
    recommended, rows, _ = swept(tmp_path, ["harmless"], temperature=0)
    assert recommended == ["harmless"] and rows["pairs"].equals(rows["prompts"])


def test_only_the_mildest_cure_is_checked_unless_the_full_grid_is_asked_for(tmp_path):
    for checks_all, names in ((False, {"harmless"}), (True, {"harmless", "rambles"})):
        assert set(swept(tmp_path, ["harmless", "rambles"], checks_all=checks_all)[1]["setting"]) == names


def test_too_few_answers_decide_nothing_and_those_that_are_asked_for_do(tmp_path):
    recommended, _, outcome = swept(tmp_path, ["harmless"], max_pairs=24)
    assert (recommended, outcome["unproven"]) == ([], "harmless")
    recommended, rows, decided = swept(tmp_path, ["harmless"], max_pairs=outcome["check_pairs_advised"])
    assert recommended == ["harmless"]
    estimate = outcome["check_answers"] + outcome["more_check_answers"]
    assert estimate <= decided["check_answers"] < estimate + 2 * rows["pool"].nunique() * FIRST_ROUND


def test_a_limit_that_no_setting_could_pass_ends_the_sweep_at_the_first_cure(tmp_path):
    recommended, rows, outcome = swept(tmp_path, ["harmless", "rambles"], max_pairs=4)
    assert (recommended, outcome["unproven"], set(rows["setting"])) == ([], "harmless", {"harmless"})


@pytest.mark.parametrize(("broken", "mended"), [(0.1, 0), (0.25, 0.15)])
def test_a_harm_at_the_margin_seldom_passes_however_often_one_looks(broken, mended):
    draws = np.random.default_rng(0).random((300, 400))
    counts = np.stack([(draws < broken).cumsum(1), (draws > 1 - mended).cumsum(1)], -1)
    passed = [any(Harm(n + 1, *run[n]).is_below(0.1, 0.05) for n in range(0, 400, 5)) for run in counts]
    assert 0 < np.mean(passed) <= 0.05


def test_the_defaults_recommend_a_harmless_cure():
    rng = np.random.default_rng(0)
    right, wrong, answers = sampler_race.recommendations(10, [0.3] * 7 + [0.05], 0.02, [0] * 8, rng)
    assert (right, wrong) == (1, 0) and answers < 1200


@pytest.mark.parametrize(
    ("text", "calls", "valid"),
    [
        ("", [("timetable", '{"port": "Kiel"}')], True),
        ("", [("timetable", '{"port": "Kiel"')], False),
        ("", [("timetable", '{"port": 7}')], False),
        ("", [("timetable", '{"prot": "Kiel"}')], False),
        ("", [("timetable", '{"port": "Kiel"}'), ("time_table", "{}")], False),
        ("At noon.", [], False),
        ('<tool_call>{"nam', [("timetable", '{"port": "Kiel"}')], False),
        ("", [("elsewhere", "{}")], True),
    ],
)
def test_a_call_must_name_a_tool_and_fit_its_schema(text, calls, valid):
    expected = Expected(schemas={"timetable": SCHEMA, "elsewhere": {"$ref": "other.json"}}, needs_call=True)
    answer = Answer(text, calls=tuple(ToolCall(*call) for call in calls))
    assert passes(answer, expected)["tool_calls_valid"] == valid


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Am Abend kehren die Fischer zurück und verkaufen ihren Fang am Hafen.", True),
        ("<think>I should answer this in German, as the user did so.</think>" + GERMAN, True),
        (GERMAN + "\n```python\n# print the time at which the next ferry leaves the harbour\n```" * 5, True),
        ("In the evening the fishermen come back and sell their catch at the harbour.", False),
        (GERMAN.replace("Hafen", "港口") + " 每天", False),
        ("Ja.", None),
    ],
)
def test_the_answers_language(text, kept):
    assert passes(Answer(text), Expected(prose=GERMAN))["language_kept"] == kept


@pytest.mark.parametrize(
    ("text", "right"),
    [("B", True), ("A river, I think. So: **B**.", True), ("B? No, (A)", False), ("Elbe", False)],
)
def test_an_items_answer_is_its_last_letter(text, right):
    _, expected = prompt_of_item(Item("", "Which?", ["Oder", "Elbe"], 1))
    assert passes(Answer(text), expected)["right"] == right


def test_computed_questions_differ_and_take_a_result_with_commas():
    asked = [prompt_with_a_result(number, 0) for number in range(400)]
    assert len({text for text, _ in asked}) > 350
    for _, expected in asked:
        said = f"It is {int(expected.result):,}."
        assert passes(Answer(said), expected)["right"]
        assert not passes(Answer(re.sub(r"\.$", "1", said)), expected)["right"]
