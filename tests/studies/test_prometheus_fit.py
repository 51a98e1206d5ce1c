"""Step costs that are fitted to metrics, against a simulated fleet that shares no code with the simulator."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from fitted_metrics import exported, fitted, predicted_peak
from inferlab.architecture.described import describe_model
from inferlab.errors import InputError
from inferlab.search.evaluate import evaluate
from inferlab.studies.calibration.metrics import fit as metrics_fit
from inferlab.studies.calibration.metrics import solution as metrics_solution
from inferlab.timings.learned.hosting import Hosting
from metered_fleet import Machine, requests, scraped, serve, served_by, true_peak
from scenarios import scenario_of

pytestmark = pytest.mark.slow
DAY = np.array([0.3, 0.15, 0.25, 0.5, 0.8, 1, 0.9, 0.7, 0.95, 0.75, 0.55, 0.4])
PHASE_S, LENGTHS, OBJECTIVES = 150, {"output": 60}, {"ttft_s": 1, "tpot_s": 0.06}
PLAIN = Machine()


@pytest.fixture(autouse=True)
def _fewer_replays(monkeypatch):
    monkeypatch.setattr(metrics_solution, "REPLAYED_REQUESTS", 20_000)
    monkeypatch.setattr(metrics_fit, "VALIDATED_REQUESTS", 20_000)


def history_of(machines, most_per_s, routing="random", change=lambda series: series, **traffic):
    every = requests(len(machines) * most_per_s * DAY, PHASE_S, **LENGTHS | traffic)
    return exported(change(scraped(served_by(every, machines, routing), len(DAY) * PHASE_S)))


@cache
def truth_of(machine):
    return true_peak(machine, **OBJECTIVES, **LENGTHS)


@pytest.mark.parametrize(
    ("machine", "share", "routing"),
    [(PLAIN, 0.8, "random"), (PLAIN, 0.25, "random"), (replace(PLAIN, seats=12), 1.1, "round_robin")],
    ids=["busy", "only light load", "a sequence cap and overload"],
)
def test_the_peak_is_within_15_percent_and_its_range_holds_the_truth(machine, share, routing):
    truth = truth_of(machine)
    timings, result = fitted(history_of([machine] * 3, share * truth, routing))
    assert result.fit["passed"], result.fit["reason"]
    assert (result.fit["replicas"], result.fit["routing"]) == (3, routing)
    assert timings.limits.max_num_seqs == (12 if machine.seats == 12 else 256)
    assert timings.limits.kv_tokens == 480_000
    assert not result.fleet[0]["unusual_replicas"]
    peak = predicted_peak(timings, requests([truth], 4000 / truth, **LENGTHS), OBJECTIVES)
    assert peak.value == pytest.approx(truth, rel=0.15)
    assert peak.low <= truth <= peak.high


def test_a_slow_replica_is_named_and_does_not_slow_the_others():
    timings, result = fitted(history_of([PLAIN, replace(PLAIN, slowdown=1.4), PLAIN], 3))
    assert result.fit["passed"]
    assert result.fleet[0]["unusual_replicas"].startswith("chat-1 takes")
    assert result.fit["slowdowns"] == pytest.approx([1.4, 1, 1], rel=0.05)
    assert timings.costs.step == pytest.approx(1e3 * PLAIN.step_s, rel=0.1)


def test_a_replica_that_gets_most_of_the_traffic_is_named_and_replayed_so():
    every = requests(6 * DAY, PHASE_S, **LENGTHS)
    chosen = np.random.default_rng(0).choice(3, len(every), p=[0.6, 0.2, 0.2])
    served = [serve(every[chosen == each], PLAIN) for each in range(3)]
    timings, result = fitted(exported(scraped(served, len(DAY) * PHASE_S)))
    assert result.fleet[0]["unusual_replicas"].startswith("chat-0 gets")
    shares = evaluate(scenario_of(timings, result.traffic)).requests["replica"].value_counts(normalize=True)
    assert shares.tolist() == pytest.approx([0.6, 0.2, 0.2], abs=0.03)


def test_after_a_change_of_speed_the_present_is_fitted():
    every, half_s = requests(5 * np.tile(DAY, 2), PHASE_S, **LENGTHS), len(DAY) * PHASE_S
    halves = [
        serve(every[(every["arrival_s"] > half_s) == is_later], Machine(slowdown=slowdown))
        for is_later, slowdown in ((False, 1), (True, 0.7))
    ]
    served = pd.concat(each[0] for each in halves), np.concatenate([each[1] for each in halves])
    timings, result = fitted(exported(scraped([served], 2 * half_s)))
    assert result.fit["passed"]
    assert "speed changed" in result.fit["doubts"]
    assert timings.costs.step == pytest.approx(700 * PLAIN.step_s, rel=0.1)


def test_bursts_are_noticed_and_kept_in_the_traffic():
    _, result = fitted(history_of([PLAIN], 3, burst=4))
    assert "bursts" in result.fit["doubts"]
    assert (result.traffic["arrival_s"].diff() < 1e-3).mean() == pytest.approx(0.75, abs=0.15)


def test_a_tail_that_no_step_explains_fails_validation():
    """One request in thirty waits three seconds in the front end, and the mean is left as it was."""
    every = requests(5 * DAY, PHASE_S, **LENGTHS)
    own, steps = serve(every, PLAIN)
    stalled = own.assign(arrival_s=own["arrival_s"] - 3 * (np.arange(len(own)) % 30 == 0))
    pairs = zip(*(scraped([(each, steps)], len(DAY) * PHASE_S) for each in (own, stalled)), strict=True)
    _, result = fitted(
        exported([late if "bucket" in late[0]["__name__"] else usual for usual, late in pairs])
    )
    assert not result.fit["passed"]
    assert "p99 time to first token" in result.fit["reason"]


def test_two_kinds_of_replica_in_equal_numbers_give_no_prediction():
    _, result = fitted(history_of([PLAIN, replace(PLAIN, slowdown=1.8)], 2))
    assert not result.fit["passed"]
    assert result.fleet[0]["unusual_replicas"].startswith("chat-1 takes")


def test_the_catalog_fills_in_what_a_steady_light_load_leaves_open():
    """The machine's costs are about those of an 8B model on an H100."""
    machine = Machine(step_s=0.0065, decode_s=2.5e-5, prefill_s=2.6e-5, context_s=4.5e-8)
    history = exported(scraped(served_by(requests([2], 600, **LENGTHS), [machine]), 600))
    model = describe_model("meta-llama/Meta-Llama-3.1-8B")
    timings, result = fitted(history, Hosting(gpu="h100_sxm"), model)
    assert result.fit["passed"]
    assert "hardly changed" in result.fit["doubts"]
    truth = true_peak(machine, ttft_s=1, tpot_s=0.02, **LENGTHS)
    peak = predicted_peak(timings, requests([truth], 4000 / truth, **LENGTHS), {"ttft_s": 1, "tpot_s": 0.02})
    assert peak.value == pytest.approx(truth, rel=0.2)


def test_a_few_long_requests_are_too_little_to_fit():
    history = exported(scraped(served_by(requests([0.5], 240, output=2000), [PLAIN]), 300))
    with pytest.raises(InputError, match=r"too short.* Collect an hour"):
        fitted(history)


def test_a_stated_cap_below_what_ran_is_refused():
    with pytest.raises(InputError, match=r"max_num_seqs is 2, but a replica ran \d+"):
        fitted(history_of([PLAIN], 3), max_num_seqs=2)
