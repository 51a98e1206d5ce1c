import numpy as np
import pandas as pd
import pytest

from inferlab.scenario.drawn import synthetic_trace
from inferlab.scenario.traffic import Synthetic
from inferlab.search.capacity import find_capacity
from inferlab.search.edge import edge, fewest, highest_rate
from inferlab.search.evaluate import evaluate
from inferlab.search.simulate import simulate
from made_up_timings import trace_of
from scenarios import LINEAR, scenario_of

TIGHT, LOOSE = {"ttft_s": 0.2, "tpot_s": None}, {"ttft_s": 1e9, "tpot_s": None}


def drawn(requests, prompt=96, output=8, **others):
    return synthetic_trace(Synthetic(requests=requests, prompt_tokens=prompt, output_tokens=output, **others))


def scenario(trace, objectives=TIGHT, **keys):
    return scenario_of(LINEAR, trace, objectives, **{"max_num_seqs": 8} | keys)


def capacity(trace, objectives=TIGHT, **keys):
    return find_capacity(scenario(trace, objectives, **keys), 2000)


def one_after(first, second):
    later = second.assign(arrival_s=second["arrival_s"] + first["arrival_s"].max() + 1)
    return pd.concat([first, later], ignore_index=True)


def attainment_pct(trace, rate, **keys):
    return 100 * (evaluate(scenario(trace, rate_per_s=rate, **keys)).requests["ttft_s"] <= 0.2).mean()


def saturation(trace, **keys):
    return evaluate(scenario(trace, **keys)).saturation_per_s


@pytest.mark.parametrize("guess", [1, 7, 30])
def test_an_edge_is_found_from_any_guess(guess):
    assert [fewest(lambda count, least=least: count >= least, guess, 20) for least in range(1, 22)] == [
        *range(1, 21),
        None,
    ]
    for stride in (1, 3, 50):
        found = [edge(lambda place, last=last: place <= last, guess, 0, 20, stride) for last in range(-1, 23)]
        assert found == [None, *range(21), 20, 20]
    assert highest_rate(lambda rate: rate <= 12.345, guess, 0.1, 100) == 12.3


@pytest.mark.parametrize("counts", [(200, 1800), (1000, 1000)])
@pytest.mark.parametrize("replicas", [1, 2])
@pytest.mark.slow
def test_a_trace_that_changes_character_gets_the_rate_that_all_of_it_meets(counts, replicas):
    short, long, rates = (
        drawn(counts[0], 8, 2, rate_per_s=10),
        drawn(counts[1], 400, 16, seed=1, rate_per_s=10),
        [],
    )
    fleet = {"replicas": replicas, "routing": "round_robin"}
    for trace in (one_after(short, long), one_after(long, short)):
        found = capacity(trace, **fleet)
        rates.append(rate := found.rate_per_s.value)
        at_rate, above = (attainment_pct(trace, rate * each, **fleet) for each in (1, 1.1))
        assert found.confirmation.attainment_pct() == pytest.approx(at_rate)
        assert 91 >= at_rate >= 90 > above
        assert rate == float(f"{rate:.3g}") and found.rate_per_s.low < rate < found.rate_per_s.high
    assert rates[0] == pytest.approx(rates[1], rel=0.05)


def test_the_capacity_of_one_seat_is_that_of_a_textbook_queue():
    """With Poisson arrivals, a share of 1 - ρ finds the server idle."""
    keys = {"synthetic": {"prompt_tokens": 100, "output_tokens": 1, "spread": 0}, "max_num_seqs": 1}
    found = capacity(None, {"ttft_s": 0.01001, "attainment_pct": 70}, **keys).rate_per_s
    assert found.low < 0.3 / 0.01 < found.high < 1.1 * found.low


@pytest.mark.parametrize("requests", [5, 300])
def test_with_one_sequence_at_a_time_the_steady_rate_is_one_over_the_mean_service_time(requests):
    trace = drawn(requests, spread=0.9)
    alone = evaluate(scenario(trace, concurrency=1)).requests["e2e_s"]
    assert saturation(trace, max_num_seqs=1) == pytest.approx(1 / alone.mean(), rel=1e-3)


def test_the_steady_rate_does_not_count_the_drain_of_long_answers():
    trace = drawn(500).assign(
        output_tokens=np.random.default_rng(0).lognormal(2, 1.2, 500).clip(1).astype(int)
    )
    own = scenario(trace, max_num_seqs=64)

    def seconds(rounds):
        return (
            simulate(own.offered.load.cycled(0, rounds * 500), own.server, own.pricer.timer)
            .requests["e2e_s"]
            .max()
        )

    steady = evaluate(own).saturation_per_s
    assert 500 / seconds(1) < 0.9 * steady
    assert steady == pytest.approx(10 * 500 / (seconds(20) - seconds(10)), rel=0.003)  # the drains cancel


def test_loose_objectives_are_bounded_by_the_steady_rate_and_impossible_ones_by_none():
    found = capacity(drawn(300), LOOSE)
    assert 0.99 < found.rate_per_s.value / found.saturation_per_s.value <= 1
    found = capacity(drawn(300), {"ttft_s": 1e-6})
    assert found.rate_per_s is None and found.confirmation.attainment_pct() == 0


def test_each_metric_can_have_its_own_percentile():
    objectives = {"ttft_s": {"p50": 1, "p99": 0.1}, "tpot_s": {"p95": 0.02}}
    trace = drawn(6000, rate_per_s=50)
    rate = capacity(trace, objectives).rate_per_s.value
    at_rate, above = (evaluate(scenario(trace, rate_per_s=rate * each)).requests for each in (1, 1.1))
    assert at_rate["ttft_s"].quantile(0.99) <= 0.1 < above["ttft_s"].quantile(0.99)
    assert at_rate["tpot_s"].quantile(0.95) <= 0.02


@pytest.fixture(scope="module")
def truth():
    """The long-run rate."""
    return capacity(drawn(300_000, seed=99, rate_per_s=90)).rate_per_s.value


@pytest.mark.parametrize(("rate_per_s", "is_a_file"), [(20, True), (150, True), (1, False)])
@pytest.mark.slow
def test_the_interval_from_two_thousand_requests_holds_the_long_run_rate(truth, rate_per_s, is_a_file):
    """Of 20 intervals that each hold 95 times in 100, fewer than 17 do once in 63 tries."""
    found = []
    for seed in range(20):
        settings = {"requests": 2000, "output_tokens": 8, "seed": seed, "rate_per_s": rate_per_s}
        own = (
            capacity(synthetic_trace(Synthetic(**settings)))
            if is_a_file
            else capacity(None, synthetic=settings)
        )
        found.append(own.rate_per_s)
    assert sum(each.low <= truth <= each.high for each in found) >= 17
    assert np.median([each.high / each.low for each in found]) < (1.25 if is_a_file else 1.1)


def test_rejected_requests_count_against_the_objectives():
    found = capacity(drawn(200, prompt=100, spread=0.5), LOOSE, max_model_len=130)
    assert found.rate_per_s is None and found.confirmation.rejected_pct() > 10


def test_a_rare_burst_is_served_at_far_below_the_steady_rate():
    gaps = np.where(np.arange(400) % 100 == 0, 1000, 0.01)
    trace = drawn(400).assign(arrival_s=np.cumsum(gaps) - 1000)
    found = capacity(trace)
    assert found.rate_per_s.value < 0.01 * found.saturation_per_s.value
    assert attainment_pct(trace, found.rate_per_s.value) >= 90


@pytest.mark.parametrize("requests", [12, 150, 5000])
@pytest.mark.parametrize("routing", ["random", "least_loaded"])
@pytest.mark.parametrize(("share", "is_overloaded"), [(0.5, False), (0.93, False), (1.07, True), (3, True)])
def test_a_replay_is_overloaded_above_the_steady_rate(requests, routing, share, is_overloaded):
    steady = 3 * saturation(drawn(requests))
    evaluation = evaluate(
        scenario(drawn(requests, rate_per_s=share * steady), LOOSE, replicas=3, routing=routing)
    )
    assert evaluation.is_overloaded() == is_overloaded != evaluation.is_sustained()
    assert evaluation.saturation_per_s == pytest.approx(steady, rel=0.03)


def test_the_replica_that_gets_all_the_long_requests_bounds_the_steady_rate():
    trace = trace_of(*((place, *((400, 30) if place % 2 else (5, 1))) for place in range(400)))
    alone = saturation(trace[1::2])
    assert saturation(trace, replicas=2, routing="round_robin") == pytest.approx(2 * alone, rel=0.02)
    assert saturation(trace, replicas=2, routing="least_loaded") > 3 * alone


def test_a_trace_that_is_nearly_all_rejected_has_no_rate():
    trace = trace_of(*((place, 20 if place < 3 else 900, 5) for place in range(600)))
    found = capacity(trace, LOOSE, max_model_len=100)
    assert found.rate_per_s is None and found.confirmation.rejected_pct() == pytest.approx(99.5, abs=0.1)


@pytest.mark.parametrize("objectives", [TIGHT, {"ttft_s": {"p99": 0.2}}, {"tpot_s": {"p50": 0.008}}])
def test_a_replay_that_stops_early_has_the_verdict_of_the_whole(objectives):
    stopped = 0
    for rate in np.geomspace(20, 200, 25):
        own = scenario(drawn(1000, rate_per_s=rate), objectives)
        early = evaluate(own, most_strain=1)
        assert early.is_sustained() == evaluate(own).is_sustained()
        stopped += early.requests["e2e_s"].isna().mean() > 0.3
    assert 3 < stopped < 23


@pytest.mark.slow
def test_an_interval_ends_at_saturation_where_a_redrawn_trace_fails_at_every_rate():
    pairs = drawn(2000).assign(arrival_s=np.arange(2000) // 2 * 1.0, prompt_tokens=96, output_tokens=8)
    # Only a request that arrives with at most one other is in time, and redrawn gaps make larger groups.
    limit_s = 1.01 * evaluate(scenario(pairs)).requests["ttft_s"].max()
    found = capacity(pairs, {"ttft_s": limit_s, "tpot_s": None})
    assert found.rate_per_s.low < found.rate_per_s.value / 10
    assert found.rate_per_s.value < found.rate_per_s.high < 1.02 * found.saturation_per_s.value
