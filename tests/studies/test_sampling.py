import json

import numpy as np
import pandas as pd
import pytest

from benchmarks import sampler_race
from inferlab.engine.settings import SamplerSettings
from inferlab.formats.chats import Answer
from inferlab.formats.prompts import read_prompts
from inferlab.intervals import paired_share_change
from inferlab.records.journal import Journal
from inferlab.studies.sampling.analyze import checks_of, loop_score, score
from inferlab.studies.sampling.analyze_log import log_rates, logged_answers
from inferlab.studies.sampling.analyze_sweep import Comparison
from inferlab.studies.sampling.expectations import Expected, passes
from inferlab.studies.sampling.plan import plan_cells
from inferlab.studies.sampling.race import Race, Runner
from inferlab.studies.sampling.settings import Generating
from inferlab.studies.sampling.sweep import Sweep
from inferlab.studies.sampling.tables import AT_RISK, HEALTHY

STUCK = "and on and on it goes, " * 12
LOOP, FRESH = [1, 2, 3] * 30, list(range(90))
UNCHANGING = {"n_tokens": 90, "limit_tokens": 90, "reasoning": None, "tool_calls": None, "logprob_nats": -1.0}


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [([7] * 15, 0), (FRESH, 0), ([7] * 25, 0.9), (LOOP, 72 / 75), ([7] * 900 + list(range(600)), 0)],
    ids=["short", "fresh", "one token", "cycle", "recovered"],
)
def test_loop_score(tokens, expected):
    assert loop_score(tokens) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "valid"),
    [
        ('{"a": 1}', True),
        ("```json\n[1]\n```\n", True),
        ('Sure: {"a": 1}', False),
        ("12", False),
        ("[NaN]", False),
        ('{"a": ', False),
    ],
)
def test_json_validity(text, valid):
    assert passes(Answer(text), Expected(is_json=True))["json_valid"] == valid


def swept(tmp_path, loops, samples=1, stop_early=True, temperature=1):
    """Forty prompts, of which each setting loops on the first so many. A later setting is harsher."""
    rows = [
        {"id": n, "text": "Hi", "language": "ab"[n % 2], "category": "json" if n > 36 else ""}
        for n in range(40)
    ]
    pd.DataFrame(rows).to_csv(tmp_path / "prompts.csv")
    samplers = {
        name: SamplerSettings(temperature=temperature, repetition_penalty=1 + place / 10)
        for place, name in enumerate(loops)
    }
    sweep = Sweep(plan_cells(tmp_path / "prompts.csv", Generating(samples=samples)), samplers, stop_early)
    journal = Journal()
    while orders := sweep.next_round():
        for order in orders:
            answer = {
                "text": "{}",
                "finish_reason": "stop",
                "token_ids": FRESH,
            }
            if int(order.cell.prompt.id) < loops[order.setting]:
                answer = {"text": STUCK, "finish_reason": "length", "token_ids": LOOP}
            journal.record(order.key(), [answer | UNCHANGING])
        sweep.take(orders, journal)
    no_checks = checks_of([], {}, samplers, 0.1)
    return Comparison(score(pd.DataFrame(sweep.answers())), samplers, len(sweep.cells), no_checks)


@pytest.mark.parametrize(
    ("loops", "options", "recommended"),
    [
        ({"base": 30, "some": 20, "cure": 0, "harsher": 0}, {}, ["cure"]),
        ({"base": 30, "nearly": 1, "harsher": 0}, {}, ["nearly"]),
        ({"base": 3, "cure": 0}, {}, []),
        ({"base": 3, "cure": 0}, {"samples": 10, "temperature": 0}, []),
        ({"base": 0, "worse": 24}, {}, []),
    ],
)
def test_the_mildest_cure_that_is_shown_to_work_is_recommended(tmp_path, loops, options, recommended):
    rows = swept(tmp_path, loops, **options).costs("vllm")
    assert [row["setting"] for row in rows if row["recommended"]] == recommended


def test_a_setting_whose_answers_are_often_empty_is_no_cure():
    loops, has_text = np.resize([0, np.nan], 60), np.resize([1.0, 0], 60)
    race = Race({"base": Runner(np.ones(60), 0, [np.ones(60)]), "mute": Runner(loops, 1, [has_text])}, 60)
    assert race.p("mute") < 0.05 and race.winner() is None


def test_a_beaten_setting_is_dropped_and_a_winner_ends_the_sweep(tmp_path):
    assert swept(tmp_path, {"base": 0, "worse": 40}, samples=5).outcome()["answers"] == 200 + 8
    assert swept(tmp_path, {"base": 30, "cure": 0}, samples=5).outcome()["answers"] <= 48
    assert swept(tmp_path, {"base": 30, "cure": 0}, samples=5, stop_early=False).outcome()["answers"] == 400


def test_the_samples_that_an_undecided_sweep_asks_for_decide_it(tmp_path):
    loops = {"base": 3, "cure": 0}
    samples = swept(tmp_path, loops).outcome()["samples_needed"]
    decided = [
        swept(tmp_path, loops, count).costs("vllm")[1]["recommended"] for count in (samples // 2, samples)
    ]
    assert decided == [False, True]


def test_rates_are_paired_and_split_by_language_and_fields_are_the_servers(tmp_path):
    comparison = swept(tmp_path, {"base": 17, "cure": 3}, stop_early=False)
    rows = {(row["setting"], row["language"]): row for row in comparison.rates()}
    assert (rows["base", "all"]["loop_pct"], rows["base", "a"]["loop_pct"]) == pytest.approx((42.5, 45))
    assert (
        rows["cure", "all"]["loop_change_pct"] == pytest.approx(-35)
        and rows["cure", "all"]["loop_change_high_pct"] < 0
    )
    fields = {
        flavor: json.loads(comparison.costs(flavor)[1]["request_fields"])
        for flavor in ("vllm", "llama.cpp", "ollama")
    }
    assert fields["vllm"]["repetition_penalty"] == fields["llama.cpp"]["repeat_penalty"] == 1.1
    assert fields["ollama"]["options"]["repeat_penalty"] == 1.1


def test_equal_settings_seldom_give_a_winner():
    assert sampler_race.false_winners(60, 80, np.random.default_rng(1), prompts=16) <= 0.05


def test_a_cure_among_eight_takes_at_most_half_the_grid():
    power, answers, grid = sampler_race.costs([0.3] * 7 + [0.05], 100, 200, np.random.default_rng(1))
    assert power > 0.95 and answers <= grid / 2


def test_a_log_gives_its_loop_rates_and_the_prompts_most_at_risk(tmp_path):
    answers = [STUCK] * 30 + ["It is so."] * 250 + [""] * 20
    rows = [{"prompt": "Hi", "response": text, "language": "ab"[n >= 100]} for n, text in enumerate(answers)]
    (log := tmp_path / "log.json").write_text(json.dumps(rows))
    rates = {row["group"]: row for row in log_rates(logged_answers(read_prompts(log)))}
    assert [rates[group]["loop_pct"] for group in ("all", "a", "b")] == pytest.approx([100 * 30 / 280, 30, 0])
    populations = [cell.population for cell in plan_cells(log, Generating())]
    assert (populations.count(AT_RISK), populations.count(HEALTHY), populations[:8].count(HEALTHY)) == (
        30,
        10,
        2,
    )


@pytest.mark.parametrize(
    ("logged", "stated", "tokens"),
    [
        ({"response": STUCK, "finish_reason": "length", "completion_tokens": 900}, None, 900),
        ({"response": STUCK, "finish_reason": "length", "completion_tokens": "1.200"}, None, 1200),
        ({"response": STUCK, "finish_reason": "length", "max_tokens": 700}, None, 700),
        ({"response": "So.", "finish_reason": "stop", "completion_tokens": 800}, None, 1000),
        (
            {"response": "So.", "finish_reason": "stop", "completion_tokens": 800, "max_tokens": 900},
            None,
            900,
        ),
        ({"response": "word " * 600, "finish_reason": "length"}, None, 1000),
        ({"response": "So.", "completion_tokens": 10**6}, None, 16_384),
        ({"response": "So."}, None, 128),
        ({}, None, 512),
        ({"response": STUCK, "completion_tokens": 900}, 50, 50),
    ],
)
def test_the_answers_length_comes_from_the_log(tmp_path, logged, stated, tokens):
    (log := tmp_path / "log.json").write_text(json.dumps([{"prompt": "Hi"} | logged, {"prompt": "Ho"}]))
    assert {cell.length.tokens for cell in plan_cells(log, Generating(max_new_tokens=stated))} == {tokens}


def test_a_stored_answer_that_was_asked_for_without_its_tools_is_asked_for_again(tmp_path):
    rows = [{"id": "plain", "prompt": "Hi"}, {"id": "tools", "prompt": "Hi", "tools": [{"name": "look"}]}]
    (log := tmp_path / "log.json").write_text(json.dumps(rows))
    for row in rows:
        cells = [cell for cell in plan_cells(log, Generating()) if cell.prompt.id == row["id"]]
        stored = UNCHANGING | {"setting": "a", "prompt_id": row["id"], "sample": 0, "token_ids": FRESH}
        sweep = Sweep(
            cells, {"a": SamplerSettings()}, True, [stored | {"text": "So.", "finish_reason": "stop"}]
        )
        assert len(sweep.first_round()) == ("tools" in row)


def test_the_paired_interval_covers_the_true_change():
    rng = np.random.default_rng(0)
    estimates = [
        paired_share_change(pd.Series(rng.choice([-1, 0, 1], 16, p=[0.15, 0.83, 0.02]))) for _ in range(400)
    ]
    assert np.mean([each.low <= -0.13 <= each.high for each in estimates]) > 0.93
