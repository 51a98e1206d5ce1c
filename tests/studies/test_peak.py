"""The loads that confirm a live server's peak, and what is made of them."""

import re
from dataclasses import replace

import numpy as np
import pytest

from batching_server import BatchingServer
from inferlab.client.words import Prompts
from inferlab.scenario.objectives import Objectives
from inferlab.scenario.traffic import Synthetic
from inferlab.search.capacity import find_capacity
from inferlab.serving.load import Load
from inferlab.studies.calibration import reprobing
from inferlab.studies.calibration.expected_peak import LEAST_LOADS, expected_peak
from inferlab.studies.calibration.fit import Fitted
from inferlab.studies.calibration.peak import confirmation, with_prediction
from inferlab.studies.calibration.peak_load import PeakLoad, queue_grew
from inferlab.studies.calibration.peak_sending import send_load
from inferlab.timings.learned.settings import Fitting, Probing, StatedLimits
from inferlab.timings.pricer import Verdict
from replayed_loads import load_row, replayed_loads
from scenarios import LINEAR, scenario_of
from scripted_server import Script, against

CONFIRM_S = 120


def model_of(objectives=None, timings=LINEAR):
    synthetic = Synthetic(prompt_tokens=400, output_tokens=10)
    return scenario_of(timings, None, objectives or {"ttft_s": 0.5}, synthetic=synthetic, max_num_seqs=4)


def peak_of(scenario):
    return find_capacity(scenario, 2000).rate_per_s.value


@pytest.fixture(scope="module")
def expected():
    return expected_peak(model := model_of(), peak_of(model), CONFIRM_S)


def judged(expected, loads, confirm_s=CONFIRM_S, model=None):
    return confirmation(loads, model or model_of(), expected.peak_per_s, confirm_s)


def rows(expected, sustained, **columns):
    """By their shares of the predicted edge."""
    return [
        load_row(expected.load, share * expected.edge_per_s, met, **columns)
        for share, met in sustained.items()
    ]


@pytest.mark.slow
@pytest.mark.parametrize("slowdown", [0.75, 1.3])
def test_the_confirmed_peak_is_the_servers_and_a_load_was_sustained_at_it(expected, slowdown):
    server = model_of().with_steps_slower(slowdown)
    found, truth = judged(expected, loads := replayed_loads(expected, server)), peak_of(server)
    assert found["confirmed_per_s"] == pytest.approx(truth, rel=0.06) != expected.peak_per_s
    assert (
        found["confirmed_low_per_s"] <= truth <= found["confirmed_high_per_s"]
        and "bracket" in found["interval"]
    )
    assert found["confirmed_per_s"] <= max(each["rate_per_s"] for each in loads if each["sustained"])


@pytest.mark.parametrize(
    ("sustained", "columns", "why"),
    [
        ({1: True, 1.1: True}, {}, "higher; try confirm_s: "),
        ({1: False, 0.9: False}, {}, "lower; try confirm_s: "),
        ({1: True, 0.9: False}, {}, "lower"),
        ({1: True, 1.5: False}, {}, "too far apart"),
        ({}, {}, "confirm_s"),
        ({1: True, 1.05: False}, {"served_tokens_pct": 60}, "ended its answers early"),
        ({1: True, 1.05: False}, {"server_missed": False, "not_sent": 9}, "max_concurrency"),
        ({1: True, 1.05: False}, {"server_missed": False}, "came at once"),
        ({1: True, 1.05: False}, {"duration_s": None}, "earlier release.*--forcerun confirm_peak"),
    ],
)
def test_a_peak_is_confirmed_only_between_two_telling_loads(expected, sustained, columns, why):
    found = judged(expected, rows(expected, sustained, **columns))
    assert re.search(why, found["unconfirmed"]) and "confirmed_per_s" not in found


@pytest.mark.slow
def test_with_too_little_time_the_message_names_a_confirm_s_that_is_enough():
    peak = peak_of(model := model_of({"ttft_s": {"p99": 0.5}}))
    why = confirmation([], model, peak, 10)["unconfirmed"]
    enough = int(re.search(r"has 500 requests .* confirm_s: (\d+) would do", why)[1])
    assert LEAST_LOADS * expected_peak(model, peak, enough).load_s() < enough


def test_a_model_that_failed_validation_guides_the_loads_and_predicts_nothing(expected):
    model = model_of(timings=LINEAR._replace(verdict=Verdict(False, "noise")))
    found = judged(expected, loads := rows(expected, {1: True, 1.03: False}), model=model)
    assert found["confirmed_per_s"] and not any(found.get(name) for name in ("predicted_per_s", "error_pct"))
    assert with_prediction(loads[0], model) is loads[0] != with_prediction(loads[0], model_of())


def test_a_queue_that_grows_is_not_sustained_under_any_objectives(expected):
    loose = replace(model_of(), objectives=Objectives(ttft_s=1000))
    overloaded = expected.load.at_rate(1.3 * expected.peak_per_s)
    assert overloaded.replay(loose).strain <= 1 and not overloaded.is_sustained(loose)
    assert not queue_grew(expected.load.at_rate(0.8 * expected.peak_per_s).replay(loose).outcome.counted)


def sent(server, count, rate, max_concurrency=256, **objectives):
    places = np.arange(count + 10)
    lengths = np.full(len(places), 20), np.full(len(places), 3)
    load = PeakLoad(Load(places / rate, *lengths, counted=(places >= 5) & (places < count + 5)))
    objectives = Objectives(**{"tpot_s": None} | objectives)
    return against(
        server, lambda client: send_load(client, Prompts(5, False), load, objectives, max_concurrency)
    )


@pytest.mark.slow
def test_a_load_that_has_failed_is_stopped_once_enough_requests_show_it():
    row = sent(server := BatchingServer(step_s=0.02, seats=1), 100, 25, ttft_s=0.1)
    assert not row["sustained"] and row["server_missed"] and 50 <= row["requests"] < 100
    assert len(set(server.prompts)) == len(server.prompts)


@pytest.mark.slow
def test_a_load_that_the_client_holds_back_is_not_the_servers_miss():
    row = sent(BatchingServer(step_s=0.03), 50, 25, max_concurrency=1, ttft_s=5)
    assert row["not_sent"] and not row["sustained"] and not row["server_missed"]


@pytest.mark.parametrize(("verdicts", "kept"), [([True], 1), ([False, True], 2), ([False, False], 2)])
def test_probes_that_fail_validation_are_taken_once_more(monkeypatch, verdicts, kept):
    taken = []

    async def probe(*_):
        taken.append(len(taken) + 1)
        return taken[-1], {"doubts": []}

    def fit(attempt, *_):
        return Fitted(*[{"passed": verdicts[attempt - 1], "reason": "noise"}] * len(Fitted._fields))

    monkeypatch.setattr(reprobing, "probe_server", probe)
    monkeypatch.setattr(reprobing, "fit_requests", fit)
    requests, found = against(
        Script(), lambda client: reprobing.validated_probes(client, Probing(), StatedLimits(), Fitting())
    )
    assert (requests, len(taken), len(found["doubts"])) == (kept, kept, kept - 1)
