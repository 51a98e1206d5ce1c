"""More traffic, longer traffic, and stretches that stand for it."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from inferlab.errors import InputError
from inferlab.scenario import demand
from inferlab.search.evaluate import evaluate
from scenarios import LINEAR, scenario_of


def trace_at(arrival_s, seed=0, **columns):
    rng, arrival_s = np.random.default_rng(seed), np.sort(arrival_s)
    lengths = {name: rng.integers(10, 100, len(arrival_s)) for name in ("prompt_tokens", "output_tokens")}
    return pd.DataFrame({"arrival_s": arrival_s - arrival_s[0]} | lengths | columns)


def poisson(seed, rate, start_s, end_s):
    rng = np.random.default_rng(seed)
    return rng.uniform(start_s, end_s, rng.poisson(rate * (end_s - start_s)))


def offered(trace, **keys):
    return scenario_of(LINEAR, trace, **keys).offered


def counts(load, width_s, end_s):
    return np.histogram(load.arrival_s, np.arange(0, end_s + 1, width_s))[0]


@pytest.mark.parametrize("factor", [1, 1.03, 1.5, 2, 7.25])
def test_more_traffic_is_more_requests_over_the_same_time(factor):
    trace = trace_at(poisson(0, 2, 0, 3000))
    load = offered(trace, traffic_scale=factor).load
    assert len(load) == pytest.approx(factor * len(trace), abs=1) and load.counted is None
    assert load.arrival_s[-1] == pytest.approx(3000, abs=5) and (np.diff(load.arrival_s) >= 0).all()
    assert load.output_tokens.mean() == pytest.approx(trace["output_tokens"].mean(), rel=0.01)


def test_rate_scale_still_sends_the_same_requests_faster():
    load = scenario_of(LINEAR, synthetic={"requests": 50, "rate_per_s": 1}, rate_scale=2).offered.load
    assert (len(load), load.arrival_s[-1]) == (50, pytest.approx(24.5))


@pytest.mark.parametrize("seed", range(4))
def test_more_of_poisson_traffic_is_poisson_traffic(seed):
    load = offered(trace_at(poisson(seed, 2, 0, 1500)), rate_per_s=80).load
    assert stats.kstest(np.diff(load.arrival_s) * 80, "expon").statistic < 0.01
    for width_s in (1, 10, 50):  # copies at one time, or a faster clock, would make this about 40
        assert (own := counts(load, width_s, 1400)).var() / own.mean() < 2.5


def test_a_peak_and_a_short_burst_grow_with_the_traffic_and_stay_where_they_are():
    parts = [poisson(0, 2, 0, 3000), poisson(1, 4, 1000, 1500), poisson(2, 40, 2400, 2405)]
    trace = trace_at(np.concatenate(parts))
    own, more = (offered(trace, traffic_scale=each).load for each in (1, 20))
    assert counts(more, 500, 3000) == pytest.approx(20 * counts(own, 500, 3000), rel=0.05)
    assert counts(more, 5, 3000).max() == pytest.approx(20 * counts(own, 5, 3000).max(), rel=0.15)


def test_long_requests_stay_in_their_part_of_the_day():
    trace = trace_at(poisson(0, 2, 0, 3000))
    trace.loc[trace["arrival_s"] > 2000, "prompt_tokens"] *= 10
    load = offered(trace, traffic_scale=10).load
    assert (
        load.prompt_tokens[load.arrival_s < 1950].max()
        < 100
        <= load.prompt_tokens[load.arrival_s > 2050].min()
    )


def conversations(users=400, turns=5):
    rng = np.random.default_rng(0)
    rows = [
        (start_s + 20 * turn, 512 * (turn + 3) + 7, 20, [-1, -2, *[user] * (turn + 1)])
        for user, start_s in enumerate(rng.uniform(0, 2000, users))
        for turn in range(turns)
    ]
    trace = pd.DataFrame(
        sorted(rows), columns=["arrival_s", "prompt_tokens", "output_tokens", "prefix_hashes"]
    )
    return trace.assign(arrival_s=trace["arrival_s"] - trace["arrival_s"].min())


@pytest.mark.parametrize("factor", [0.3, 1.5, 6])
def test_the_share_of_prefix_hits_stays_and_a_system_prompt_is_still_one(factor):
    def hits(**keys):
        requests = evaluate(scenario_of(LINEAR, conversations(), **keys)).requests
        share = requests["prefix_hit_tokens"].sum() / requests["prompt_tokens"].sum()
        return share, (requests["prefix_hit_tokens"] == 0).sum()

    assert hits(traffic_scale=factor) == (pytest.approx(hits()[0], abs=0.005), 1)


def test_a_short_trace_is_repeated_and_counted_only_once_the_servers_are_busy():
    trace = trace_at(np.arange(100) / 20, output_tokens=2000)
    burst, lasting = (
        evaluate(scenario_of(LINEAR, trace, max_num_seqs=4096, replicas=8, **keys))
        for keys in ({}, {"traffic_scale": 1})
    )
    assert "repeated" in lasting.scenario.offered.note
    tpots_s = lasting.requests["tpot_s"]
    assert tpots_s.mean() == pytest.approx(tpots_s.tail(len(tpots_s) // 4).mean(), rel=0.02)
    assert tpots_s.min() > 2 * burst.requests["tpot_s"].mean()


def test_a_repeat_has_prefixes_of_its_own():
    trace = trace_at([0, 1], prompt_tokens=600, prefix_hashes=[[1], [1]])
    assert evaluate(scenario_of(LINEAR, trace, traffic_scale=1)).requests["prefix_hit_tokens"].mean() == 256


def test_too_many_requests_become_stretches_that_hold_the_peak(monkeypatch):
    monkeypatch.setattr(demand, "MOST_REQUESTS", 50_000)
    trace = trace_at(np.concatenate([poisson(0, 1, 0, 20_000), poisson(1, 2, 9000, 9400)]))
    more = offered(trace, traffic_scale=30)
    assert len(more.load) < 60_000 and "sampled windows" in more.note and more.is_whole
    rates = counts(more.load, 20, more.load.arrival_s[-1]) / 20
    assert np.median(rates) == pytest.approx(30, rel=0.1) and 80 < rates.max() < 120


def test_synthetic_traffic_is_drawn_at_its_rate_for_as_long_as_it_takes():
    load = scenario_of(LINEAR, prompt_tokens=100, output_tokens=1000, rate_per_s=50).offered.load
    assert load.rate_per_s() == pytest.approx(50, rel=0.01) and load.arrival_s[-1] > 1000
    assert stats.kstest(np.diff(load.arrival_s) * 50, "expon").statistic < 0.01


@pytest.mark.parametrize(
    ("arrival_s", "said"),
    [([0] * 30, "at one instant.*concurrency"), ([0, 1e9], "over a million times.*unit")],
)
def test_a_trace_that_cannot_be_had_at_that_rate_is_refused(arrival_s, said):
    with pytest.raises(InputError, match=said):
        offered(trace_at(arrival_s), rate_per_s=10)


def test_a_trace_that_is_mostly_idle_is_screened_on_its_busy_parts():
    trace = trace_at(np.concatenate([poisson(day, 20, day * 86_400, day * 86_400 + 600) for day in range(5)]))
    own = scenario_of(LINEAR, trace, traffic_scale=1)
    screen = own.demand.at_rate(own.offered.rate_per_s, 10_000).load
    assert 3000 < screen.counted.sum() < 20_000


def test_a_burst_that_would_grow_past_the_limit_is_refused():
    with pytest.raises(InputError, match=r"bursts of the trace.*20,000,000"):
        offered(trace_at([*[0] * 50_000, 1e6]), traffic_scale=1000)
