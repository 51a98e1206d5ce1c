"""Daily traffic, and judging it hour by hour."""

import numpy as np
import pytest
from pydantic import ValidationError

from inferlab.errors import InputError
from inferlab.scenario.attainment import worst_attainment_pct, worst_strain
from inferlab.scenario.objectives import Objectives
from inferlab.studies.replay.settings import Cell, Search, WhatIf
from made_up_timings import trace_of
from scenarios import LINEAR, scenario_of

LENGTHS = {"prompt_tokens": 100, "output_tokens": 10}
POLICY = {"metric": "running", "target": 5, "max_replicas": 4}
DAILY = {"peak_per_s": 3, "trough_per_s": 1}


def hourly_rates(**keys):
    arrival_s = scenario_of(LINEAR, **LENGTHS | keys).offered.load.arrival_s
    return np.histogram(arrival_s, np.arange(25) * 3600)[0] / 3600


@pytest.mark.parametrize("sessions", [None, {"turns": 3}])
def test_a_day_runs_from_its_trough_to_its_peak(sessions):
    expected = 2 + np.cos(2 * np.pi * (np.arange(24) + 0.5 - 15) / 24)
    assert np.allclose(hourly_rates(daily=DAILY | {"peak_hour": 15}, sessions=sessions), expected, rtol=0.1)


@pytest.mark.parametrize("times", [0.5, 4])
def test_under_an_autoscaler_more_or_less_traffic_keeps_the_days_clock(times):
    scaled = hourly_rates(daily=DAILY, autoscale=POLICY, traffic_scale=times)
    assert np.allclose(scaled, times * hourly_rates(daily=DAILY), rtol=0.1)


def test_a_failing_hour_does_not_hide_in_a_good_day():
    arrival_s = np.arange(86_400.0)
    ttft_s = np.where(
        (arrival_s >= 35_100) & (arrival_s < 36_900), 5.0, 0.1
    )  # half an hour, across ten o'clock
    requests = {"arrival_s": arrival_s, "ttft_s": ttft_s, "e2e_s": ttft_s + 1}
    requests |= {"tpot_s": np.full(86_400, 0.01), "output_tokens": np.full(86_400, 100)}
    assert worst_strain(requests, Objectives()) < 1 < worst_strain(requests, Objectives(), 3600)
    assert worst_attainment_pct(requests, Objectives(), 3600) == pytest.approx(50, abs=0.1)
    on_the_mean = Objectives(ttft_s={"mean": 1})
    assert worst_strain(requests, on_the_mean, 3600) == pytest.approx(2.55, rel=0.01)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"autoscale": POLICY | {"min_replicas": 5}}, "min_replicas is 5, which is above max_replicas, 4"),
        ({"autoscale": POLICY | {"schedule": {8: 6}}}, "minimum at 8:00 is 6, which is above max_replicas"),
        ({"autoscale": POLICY | {"schedule": {24: 2}}}, "less than 24"),
        ({"autoscale": POLICY | {"schedule": {"07:30": 2}}}, "has whole hours"),
        ({"autoscale": POLICY | {"schedule": {7: 2}}}, "needs start_hour"),
        ({"autoscale": POLICY | {"metric": "KV-cache", "target": 60}}, "such as 0.6"),
        ({"autoscale": {"cold_start_s": 60}}, "needs metric and target and max_replicas"),
        ({"daily": {"peak_per_s": 1, "trough_per_s": 2}} | LENGTHS, "is above the peak"),
        ({"daily": {"peak_per_s": 1e4, "trough_per_s": 2}} | LENGTHS, "20,000,000"),
        ({"daily": DAILY}, "give prompt_tokens and output_tokens"),
    ],
)
@pytest.mark.parametrize("kind", [Cell, Search, WhatIf])
def test_mistakes_are_named(kind, keys, words):
    with pytest.raises(ValidationError, match=words):
        kind(timings="t", **keys)


def test_times_in_a_wrong_unit_are_refused_and_not_replayed_for_years():
    with pytest.raises(InputError, match="limit with autoscale is 35"):
        scenario_of(LINEAR, trace_of((0, 10, 10), (1e9, 10, 10)), autoscale=POLICY)
