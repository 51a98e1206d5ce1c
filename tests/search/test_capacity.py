import numpy as np
import pandas as pd
import pytest
from inferlab.search.steady import rate_if_overloaded, steady_rate

from inferlab.scenario.attainment import meets
from inferlab.scenario.objectives import Objectives
from inferlab.scenario.trace import synthetic_trace
from inferlab.scenario.traffic import Synthetic, at_rate, cycled, rate_per_s, stand_in
from inferlab.search.capacity import find_capacity
from inferlab.search.simulate import simulate
from inferlab.serving.server import Server
from made_up_timings import LinearPricer, trace_of

PRICER, SERVER = LinearPricer(), Server(max_num_seqs=8)
TIGHT, LOOSE = Objectives(ttft_s=0.2, tpot_s=None), Objectives(ttft_s=1e9, tpot_s=None)


def drawn(requests, prompt=96, output=8, **others):
    return synthetic_trace(Synthetic(requests=requests, prompt_tokens=prompt, output_tokens=output, **others))


def one_after(first, second):
    later = second.assign(arrival_s=second["arrival_s"] + first["arrival_s"].max() + 1)
    return pd.concat([first, later], ignore_index=True)


def attainment_pct(trace, rate, server=SERVER):
    return 100 * meets(simulate(at_rate(trace, rate), server, PRICER).requests, TIGHT).mean()


@pytest.mark.parametrize("counts", [(200, 1800), (1000, 1000)])
@pytest.mark.parametrize("replicas", [1, 2])
@pytest.mark.slow
def test_a_trace_that_changes_character_gets_the_rate_that_all_of_it_meets(counts, replicas):
    short, long = drawn(counts[0], 8, 2), drawn(counts[1], 400, 16, seed=1)
    server, rates = Server(max_num_seqs=8, replicas=replicas), []
    for trace in (one_after(short, long), one_after(long, short)):
        found = find_capacity(trace, server, PRICER, TIGHT, 200)
        rates.append(rate := found.rate_per_s.value)
        assert found.confirmation.attainment_pct.value == pytest.approx(attainment_pct(trace, rate, server))
        assert 91 >= attainment_pct(trace, rate, server) >= 90 > attainment_pct(trace, 1.1 * rate, server)
        assert rate == float(f"{rate:.3g}")
        assert found.confirmation.output_tokens_per_s == pytest.approx(rate * trace["output_tokens"].mean())
        assert found.rate_per_s.low < rate < found.rate_per_s.high
    assert rates[0] == pytest.approx(rates[1], rel=0.05)


@pytest.mark.parametrize("requests", [5, 300])
def test_with_one_sequence_at_a_time_the_steady_rate_is_one_over_the_mean_service_time(requests):
    trace, server = drawn(requests, spread=0.9), Server(max_num_seqs=1)
    alone = simulate(at_rate(trace, 1e-6), server, PRICER).requests["e2e_s"]
    assert steady_rate(trace, server, PRICER).value == pytest.approx(1 / alone.mean(), rel=1e-3)


def test_the_steady_rate_does_not_count_the_drain_of_long_answers():
    server = Server(max_num_seqs=64)
    trace = drawn(500).assign(
        output_tokens=np.random.default_rng(0).lognormal(2, 1.2, 500).clip(1).astype(int)
    )

    def seconds(rounds):
        at_once = cycled(trace, 0, rounds * 500).assign(arrival_s=0.0)
        return simulate(at_once, server, PRICER).requests["e2e_s"].max()

    steady = steady_rate(trace, server, PRICER).value
    assert 500 / seconds(1) < 0.9 * steady
    assert steady == pytest.approx(10 * 500 / (seconds(20) - seconds(10)), rel=0.003)  # the drains cancel


def test_loose_objectives_are_bounded_by_the_steady_rate_and_impossible_ones_by_none():
    found = find_capacity(drawn(300), SERVER, PRICER, LOOSE, 300)
    assert 0.99 < found.rate_per_s.value / found.saturation_per_s.value <= 1
    found = find_capacity(drawn(300), SERVER, PRICER, Objectives(ttft_s=1e-6), 300)
    assert found.rate_per_s is None and found.confirmation.attainment_pct.value == 0


def test_the_interval_from_one_seed_holds_what_other_seeds_give():
    found = [find_capacity(drawn(400, seed=seed), SERVER, PRICER, TIGHT, 400).rate_per_s for seed in range(8)]
    usual = np.median([each.value for each in found])
    assert sum(each.low <= usual <= each.high for each in found) >= 7
    assert all(each.high < 1.6 * each.low for each in found)


def test_a_short_trace_must_also_hold_when_it_goes_on():
    trace = drawn(30)
    rate = find_capacity(trace, SERVER, PRICER, TIGHT, 600).rate_per_s.value
    assert attainment_pct(cycled(trace, 0, 600), rate) >= 90 and attainment_pct(trace, rate) >= 90


def test_rejected_requests_count_against_the_objectives():
    trace = drawn(200, prompt=100, spread=0.5)
    found = find_capacity(trace, Server(max_num_seqs=8, max_model_len=130), PRICER, LOOSE, 200)
    assert found.rate_per_s is None and found.confirmation.rejected_pct > 10


def test_a_rare_burst_is_served_at_far_below_the_steady_rate():
    gaps = np.where(np.arange(400) % 100 == 0, 1000, 0.01)
    trace = drawn(400).assign(arrival_s=np.cumsum(gaps) - 1000)
    found = find_capacity(trace, SERVER, PRICER, TIGHT, 400)
    assert found.rate_per_s.value < 0.01 * found.saturation_per_s.value
    assert attainment_pct(trace, found.rate_per_s.value) >= 90


@pytest.mark.parametrize("requests", [12, 150, 5000])
@pytest.mark.parametrize(("share", "is_overloaded"), [(0.5, False), (0.93, False), (1.07, True), (3, True)])
def test_a_replay_is_overloaded_above_the_steady_rate(requests, share, is_overloaded):
    trace = drawn(requests)
    steady = steady_rate(trace, SERVER, PRICER).value
    offered = at_rate(trace, share * steady)
    found = rate_if_overloaded(offered, simulate(offered, SERVER, PRICER).requests, SERVER, PRICER)
    assert found == (pytest.approx(steady, rel=0.03) if is_overloaded else None)


def test_a_sample_comes_from_all_through_the_trace_and_keeps_its_gaps():
    trace = trace_of(*((3 * place, place + 1, 1) for place in range(4000)))
    sample = stand_in(trace, 200)
    assert len(sample) == 200 and rate_per_s(sample) == pytest.approx(1 / 3)
    assert sample["prompt_tokens"].mean() == pytest.approx(2000, rel=0.01)


def test_a_repeat_does_not_hit_the_prefixes_of_another():
    trace = trace_of((0, 600, 1, [1]), (1, 600, 1, [1]))
    hits = simulate(cycled(trace, -4, 4), SERVER, PRICER).requests["prefix_hit_tokens"]
    assert hits.tolist() == [0, 512] * 4


def test_the_replica_that_is_dealt_all_the_long_requests_bounds_the_steady_rate():
    trace = trace_of(*((place, *((400, 30) if place % 2 else (5, 1))) for place in range(400)))
    alone = steady_rate(trace[1::2], SERVER, PRICER).value
    assert steady_rate(trace, Server(max_num_seqs=8, replicas=2), PRICER).value == pytest.approx(
        2 * alone, rel=0.02
    )


def test_a_trace_that_is_nearly_all_rejected_has_no_rate():
    trace = trace_of(*((place, 20 if place < 3 else 900, 5) for place in range(600)))
    found = find_capacity(trace, Server(max_num_seqs=8, max_model_len=100), PRICER, LOOSE, 100)
    assert found.rate_per_s is None and found.confirmation.rejected_pct == pytest.approx(99.5)
