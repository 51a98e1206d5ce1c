import numpy as np
import pandas as pd
import pytest
from scipy import stats

from inferlab.intervals import paired_share_change
from inferlab.studies.sampling.analyze import costs, is_json, loop_score, rates, score

LOOP, FRESH = [1, 2, 3] * 30, list(range(90))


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
    assert is_json(text) == valid


def generations(loops, samples=1, broken_json=()):
    """Twenty prompts, of which each setting loops on the first so many."""
    rows = [
        {"setting": setting, "prompt_id": str(prompt), "language": "ab"[prompt % 2], "category": "json"}
        | {"token_ids": LOOP if prompt < count else FRESH, "text": "no" if setting in broken_json else "{}"}
        | {"finish_reason": "stop", "logprob_nats": -1.0 - index}
        for index, (setting, count) in enumerate(loops.items())
        for prompt in range(20)
        for _ in range(samples)
    ]
    return score(pd.DataFrame(rows))


@pytest.mark.parametrize(
    ("loops", "options", "recommended"),
    [
        ({"base": 12, "some": 4, "cure": 0, "harsher": 0}, {}, ["cure"]),
        ({"base": 12, "some": 4, "cure": 0}, {"broken_json": ["cure"]}, ["some"]),
        ({"base": 3, "cure": 0}, {}, []),
        ({"base": 3, "cure": 0}, {"samples": 10}, []),
        ({"base": 0, "worse": 12}, {}, []),
    ],
)
def test_a_recommendation_needs_evidence_from_enough_prompts(loops, options, recommended):
    rows = costs(generations(loops, **options), list(loops))
    assert [row["setting"] for row in rows if row["recommended"]] == recommended


def test_rates_are_paired_and_split_by_language():
    table = generations({"base": 9, "cure": 2})
    rows = {(row["setting"], row["language"]): row for row in rates(table, ["base", "cure"])}
    assert (rows["base", "all"]["loop_pct"], rows["base", "a"]["loop_pct"]) == pytest.approx((45, 50))
    assert (
        rows["cure", "all"]["loop_change_pct"] == pytest.approx(-35)
        and rows["cure", "all"]["loop_change_high_pct"] < 0
    )
    assert costs(table, ["base", "cure"])[1]["fewer_loops_p"] == pytest.approx(
        stats.binomtest(7, 7, alternative="greater").pvalue
    )


def test_the_paired_interval_covers_the_true_change():
    rng = np.random.default_rng(0)
    estimates = [
        paired_share_change(pd.Series(rng.choice([-1, 0, 1], 16, p=[0.15, 0.83, 0.02]))) for _ in range(400)
    ]
    assert np.mean([each.low <= -0.13 <= each.high for each in estimates]) > 0.93


def test_a_cure_that_breaks_the_few_json_answers_is_not_recommended():
    table = generations({"base": 12, "cure": 0}, broken_json=["cure"])
    table["json_valid"] = table["json_valid"].where(table["prompt_id"].isin(["0", "1", "2"]), None)
    assert not any(row["recommended"] for row in costs(table, ["base", "cure"]))
