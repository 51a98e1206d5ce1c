import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from inferlab.errors import InputError
from inferlab.report.figures import objective_line, panels
from inferlab.report.text import objectives_in_words, stated_objectives
from inferlab.scenario.attainment import are_met, meets, missed_goals, strain
from inferlab.scenario.objectives import Objectives, limit_of


def only(**stated):
    return Objectives(**{"ttft_s": None, "tpot_s": None} | stated)


def answered(ttft_s, **columns):
    return pd.DataFrame({"ttft_s": ttft_s, "tpot_s": 0.01, "e2e_s": 9.0, "output_tokens": 8} | columns)


def with_failures(requests, count):
    failed = pd.DataFrame(np.nan, range(count), requests.columns)
    return pd.concat([requests, failed], ignore_index=True).astype({"output_tokens": "Int64"})


def test_plain_numbers_dump_as_in_the_keys_of_stored_measurements():
    dumped = Objectives(ttft_s=1, tpot_s="0.05").model_dump_json()
    assert dumped == '{"ttft_s":1.0,"tpot_s":0.05,"e2e_s":null,"attainment_pct":90.0}'


def test_the_spelling_and_order_of_statistics_change_nothing():
    objectives = only(ttft_s={"P99.0": 3, "mean": "1", "p50": None})
    same = only(ttft_s={"mean": 1, "p99": 3})
    assert objectives.model_dump_json() == same.model_dump_json() and hash(objectives) == hash(same)
    assert Objectives(**objectives.model_dump()) == objectives and only(ttft_s={}) == only()


@pytest.mark.parametrize("percentile", [1, 50, 90, 95, 99, 99.9, 100])
def test_a_percentile_is_met_exactly_when_numpy_puts_the_request_above_it_within_the_limit(percentile):
    rng, verdicts = np.random.default_rng(0), set()
    for count in [1, 2, 3, 11, 21, 101, 1001, *rng.integers(1, 400, 60)]:
        values = rng.lognormal(size=count)
        quantile, higher = (np.percentile(values, percentile, method=each) for each in ("linear", "higher"))
        for limit in quantile * rng.lognormal(0, 0.1, 5):
            requests = {name: column.to_numpy() for name, column in answered(values).items()}
            is_met = are_met(requests, only(ttft_s={f"p{percentile}": limit}))
            assert quantile <= limit or not is_met
            assert is_met or higher > limit
            verdicts.add(is_met)
    assert verdicts == {True, False}


def test_plain_limits_are_met_together_and_percentiles_each_alone():
    requests = answered([5.0] * 8 + [0.1] * 92, tpot_s=[0.01] * 92 + [1.0] * 8)
    assert are_met(requests, Objectives(ttft_s={"p90": 1}, tpot_s={"p90": 0.1}))
    assert not are_met(requests, Objectives(ttft_s=1, tpot_s=0.1))
    assert are_met(requests, Objectives(ttft_s=1, tpot_s=0.1, attainment_pct=84))


def test_every_goal_must_hold_and_a_request_is_judged_by_the_highest_percentile():
    requests = answered([0.8] * 60 + [2.0] * 40)
    objectives = only(ttft_s={"mean": 2, "p50": 0.5, "p99": 3})
    assert meets(requests, objectives).all() and not are_met(requests, objectives)
    assert [goal.setting() for goal in missed_goals(requests, objectives)] == ["ttft_s.p50"]


@pytest.mark.parametrize("metric", ["ttft_s", "tpot_s", "e2e_s"])
@pytest.mark.parametrize(
    ("statistic", "failed", "missed"),
    [
        ("p99", 1, ""),
        ("p99", 3, "p99"),
        ("p50", 3, ""),
        ("p50", 30, "attainment_pct"),
        ("mean", 30, "attainment_pct"),
    ],
)
def test_a_failed_request_is_slower_than_any_limit(metric, statistic, failed, missed):
    goals = missed_goals(with_failures(answered([0.1] * 200), failed), only(**{metric: {statistic: 10}}))
    assert "".join(goal.setting().removeprefix(f"{metric}.") for goal in goals) == missed


@pytest.mark.parametrize("statistic", ["mean", "p50"])
def test_answers_of_one_token_neither_miss_a_tpot_nor_dilute_it(statistic):
    objectives = only(tpot_s={statistic: 0.1})
    requests = answered(0.1, tpot_s=[np.nan] * 99 + [0.2], output_tokens=[1] * 99 + [8])
    assert are_met(requests[:99], objectives) and not are_met(requests, objectives)


@pytest.mark.parametrize("statistic", ["mean", "p50"])
def test_answers_whose_first_token_was_not_seen_meet_no_limit_on_it(statistic):
    assert not are_met(answered([np.nan] * 5), only(ttft_s={statistic: 10}))


def test_the_strain_of_a_mean_is_its_share_of_the_limit():
    assert strain(with_failures(answered([1.0, 2.0]), 1), only(ttft_s={"mean": 2}).goals()[1]) == 0.75


@pytest.mark.parametrize(
    ("limit", "said"),
    [
        *(({name: 1}, "is not a statistic") for name in ("median", "p0", "p101", 99)),
        *((each, "give seconds above 0") for each in (0, -1, True, "fast", [1], float("inf"))),
        *(({"p99": each}, "give seconds above 0") for each in (0, True, "3s", {"p50": 1}, float("nan"))),
        ({"p99": 1, "P99": "2"}, "p99 has two limits"),
    ],
)
def test_a_bad_limit_is_one_mistake(limit, said):
    with pytest.raises(ValidationError, match=said) as raised:
        Objectives(ttft_s=limit)
    assert raised.value.error_count() == 1


@pytest.mark.parametrize(
    ("texts", "limit"),
    [
        (["1"], 1),
        (["p99=3"], {"p99": 3}),
        (["P99.9: 3"], {"p99.9": 3}),
        (["p50=0.5, p99=3"], {"p50": 0.5, "p99": 3}),
        (["p99=3", "mean:1"], {"mean": 1, "p99": 3}),
    ],
)
def test_a_flag_gives_a_limit(texts, limit):
    assert limit_of(texts, "--ttft") == limit == Objectives(ttft_s=limit).ttft_s


@pytest.mark.parametrize(
    "texts",
    [
        [],
        [""],
        ["0"],
        ["nan"],
        ["1s"],
        ["0,5"],
        ["1", "2"],
        ["1", "p99=3"],
        ["p99"],
        ["p99=1=2"],
        ["q9=1"],
        ["p9=1", "p9=2"],
    ],
)
def test_a_bad_flag_is_named(texts):
    with pytest.raises(InputError, match=r"^--ttft '"):
        limit_of(texts, "--ttft")


@pytest.mark.parametrize(
    ("objectives", "words"),
    [
        (Objectives(), "TTFT ≤ 2 s and TPOT ≤ 0.1 s for 90% of requests"),
        (only(), "no limits"),
        (only(ttft_s={"p99": 3}, tpot_s={"p95": 0.04}), "p99 TTFT ≤ 3 s, p95 TPOT ≤ 0.04 s"),
        (
            only(e2e_s={"p100": 9, "p50": 2, "mean": 3}),
            "mean end-to-end latency ≤ 3 s, p50 end-to-end latency ≤ 2 s, p100 end-to-end latency ≤ 9 s",
        ),
        (Objectives(ttft_s={"p99": 3}), "p99 TTFT ≤ 3 s, TPOT ≤ 0.1 s for 90% of requests"),
    ],
)
def test_objectives_in_words(objectives, words):
    assert objectives_in_words(objectives.model_dump()) == words
    assert stated_objectives(objectives.model_dump()) == f"`{words}`"


@pytest.mark.parametrize(
    ("limit", "heights", "labels"),
    [(None, [], []), (2.0, [2], []), ({"p50": 1, "p99": 3}, [1, 3], ["p50 objective", "p99 objective"])],
)
def test_a_percentiles_line_is_labelled(limit, heights, labels):
    _, (axes,) = panels(1)
    objective_line(axes, limit)
    assert [line.get_ydata()[0] for line in axes.lines] == heights
    assert [text.get_text() for text in axes.texts] == labels
