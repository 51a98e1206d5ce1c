"""Logs of fleets, of restarts and of mixed traffic, from a server that shares no code with the simulator.

Each gives a right peak or none.
"""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from inferlab.formats.request_logs import read_log, trace_of_log
from inferlab.scenario.description import columns_of
from inferlab.scenario.objectives import Objectives
from inferlab.scenario.trace import prepare_trace
from inferlab.scenario.traffic import Traffic
from inferlab.search.edge import highest_rate
from inferlab.search.evaluate import is_sustained
from inferlab.serving.server import Unevenness, after_the_worst_loss
from inferlab.studies.calibration import log_fit
from inferlab.studies.calibration.fit import fit_requests
from inferlab.studies.calibration.logged_routing import routing_of
from inferlab.studies.calibration.served import by_replica, pieces_of, served_requests
from inferlab.studies.calibration.sharing import nested_answers
from inferlab.studies.calibration.stretches import on_one_clock
from inferlab.timings.learned.held_out import HeldOut
from inferlab.timings.learned.settings import Fitting
from logged_fleet import fleet_log, traffic, true_peak
from made_up_logs import fitted
from scenarios import scenario_of

OBJECTIVES = Objectives(ttft_s=1, tpot_s=0.05)
# Stated only so that the fits are quick.
KNOWN = {"max_num_batched_tokens": 2048, "shared_prefix_tokens": 0}
one_replicas_peak = cache(true_peak)


@pytest.fixture
def read(tmp_path):
    def read(log, **selection):
        log.to_csv(tmp_path / "log.csv", index=False)
        return read_log(tmp_path / "log.csv", **selection)

    return read


def question(timings, objectives=OBJECTIVES, **deployment):
    return scenario_of(timings, traffic(10, 4000, seed=7), objectives, **deployment)


def peak(timings, **deployment):
    asked = question(timings, **deployment)
    return highest_rate(lambda rate: is_sustained(asked.at_rate(rate)), 10, 0.5, 500, 1.02)


def unnamed(log):
    return log.drop(columns="replica")


@pytest.mark.slow
@pytest.mark.parametrize("routing", ["random", "round_robin", "least_loaded"])
@pytest.mark.parametrize("is_named", [True, False])
def test_a_fleets_log_gives_one_replicas_peak_and_its_routing(read, routing, is_named):
    log = fleet_log(traffic(30, 2400), 6, routing)
    timings, row = fitted(read(log), **KNOWN) if is_named else fitted(read(unnamed(log)), replicas=6, **KNOWN)
    assert (row["passed"], row["replicas"], row["routing"]) == (True, 6, routing)
    assert peak(timings, replicas=1) == pytest.approx(one_replicas_peak(), rel=0.15)
    asked = question(timings).server
    assert (asked.replicas, asked.routing, asked.uneven) == (6, routing, ())


@pytest.mark.slow
def test_a_few_replicas_stand_for_a_large_fleet_that_is_not_named(read, monkeypatch):
    monkeypatch.setattr(log_fit, "MOST_POOLED", 3000)
    timings, row = fitted(read(unnamed(fleet_log(traffic(120, 8000), 24))), replicas=24, **KNOWN)
    assert row["replicas"] == 24 and peak(timings, replicas=1) == pytest.approx(one_replicas_peak(), rel=0.15)


@pytest.mark.slow
def test_a_slow_replica_is_named_and_lowers_the_fleets_peak_but_not_a_typical_ones(read):
    def slowdown(replica, now_s):
        return 1.6 if replica == 2 else 1

    log = read(fleet_log(traffic(16, 2000), 4, slowdown=slowdown))
    slowest, *others = fit_requests(log, Fitting(**KNOWN)).replicas
    assert slowest["replica"] == "pod-2" and slowest["slowdown_times"] == pytest.approx(1.6, rel=0.07)
    assert [each["slowdown_times"] for each in others] == [1, 1, 1]
    timings, _ = fitted(log, **KNOWN)
    assert peak(timings, replicas=1) == pytest.approx(one_replicas_peak(), rel=0.15)
    assert peak(timings) == pytest.approx(true_peak(4, slowdown=slowdown), rel=0.15)


@pytest.mark.slow
def test_uneven_shares_are_replayed(read):
    weights = [1, 1, 1, 2]
    timings, _ = fitted(read(fleet_log(traffic(16, 2000), 4, weights)), **KNOWN)
    assert timings.fleet.weights[0] == pytest.approx(2, rel=0.15)
    assert peak(timings) == pytest.approx(true_peak(4, routing=weights), rel=0.15)


@pytest.mark.slow
@pytest.mark.parametrize(("before", "after"), [(1, 1.8), (1.5, 1)])
@pytest.mark.parametrize("replicas", [1, 3])
def test_after_a_change_of_speed_the_present_is_fitted(read, before, after, replicas):
    trace = traffic(4 * replicas, 700 * replicas)
    changed_s = trace["arrival_s"].quantile(0.78)
    log = fleet_log(trace, replicas, slowdown=lambda _, now_s: after if now_s > changed_s else before)
    timings, row = fitted(read(log), **KNOWN)
    assert (
        row["changed_at_s"] == pytest.approx(changed_s, rel=0.06) and row["change_pct"] * (after - before) > 0
    )
    assert peak(timings, replicas=1) == pytest.approx(true_peak(slowdown=lambda *_: after), rel=0.15)


@pytest.mark.slow
def test_a_change_that_has_only_just_happened_gives_no_prediction(read):
    trace = traffic(2, 500)
    changed_s = trace["arrival_s"].iloc[-45]
    timings, row = fitted(read(fleet_log(trace, slowdown=lambda _, now_s: 1 + (now_s > changed_s))), **KNOWN)
    assert not row["passed"] and "speed changed" in question(timings).why_not()


@pytest.mark.slow
def test_a_busy_hour_is_no_change_of_speed(read):
    _, row = fitted(read(fleet_log(traffic(6, 2500, swing=0.7))), **KNOWN)
    assert row["passed"] and "changed_at_s" not in row


@pytest.mark.slow
def test_several_servers_are_never_fitted_as_one_nor_one_as_several(read):
    _, row = fitted(read(unnamed(fleet_log(traffic(15, 2000), 6))), **KNOWN)
    assert not row["passed"] and "state their number as replicas" in row["reason"]
    alone = read(unnamed(fleet_log(traffic(6, 1500))))
    assert "as on a single server" in fitted(alone, replicas=6, **KNOWN)[1]["reason"]
    _, row = fitted(alone, **KNOWN)
    assert row["passed"] and row["replicas"] is None and "all that served it" in row["doubts"]


@pytest.mark.slow
def test_two_models_are_fitted_one_at_a_time(read):
    small = fleet_log(traffic(4, 600)).assign(model="small")
    large = fleet_log(traffic(1.3, 200, seed=1), slowdown=lambda *_: 3).assign(model="large")
    both = unnamed(pd.concat([small, large]).sort_values("arrival_s"))
    assert peak(fitted(read(both, model="small"), **KNOWN)[0]) == pytest.approx(one_replicas_peak(), rel=0.15)
    assert not fitted(read(both.drop(columns="model")), **KNOWN)[1]["passed"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["aborted", "unstreamed"])
def test_requests_whose_latencies_are_not_fitted_still_load_the_server(read, tmp_path, kind):
    log = fleet_log(traffic(6, 900))
    is_marked = np.random.default_rng(0).random(len(log)) < 0.3
    if kind == "aborted":
        log["status"] = np.where(is_marked, "aborted", "ok")
    else:
        log["ttft_s"] = log["ttft_s"].where(~is_marked, log["e2e_s"])
    timings, row = fitted(read(log), **KNOWN)
    assert row[kind] == is_marked.sum() and len(trace_of_log(tmp_path / "log.csv", None)) == len(log)
    assert peak(timings) == pytest.approx(one_replicas_peak(), rel=0.15)


@pytest.mark.slow
def test_a_cap_that_only_the_log_shows_may_be_the_clients(read):
    _, row = fitted(read(fleet_log(traffic(8, 600), seats=8)), **KNOWN)
    assert row["max_num_seqs"] == 8 and row["is_cap_found"] and "a client's or a gateway's" in row["doubts"]


@pytest.mark.slow
def test_prefix_hits_that_the_log_does_not_state_give_no_prediction(read):
    trace = traffic(12, 1800)
    cached = np.where(np.random.default_rng(0).random(len(trace)) < 0.5, trace["prompt_tokens"] - 30, 0)
    log = fleet_log(trace.assign(prompt_tokens=trace["prompt_tokens"] - cached), 2)
    log["prompt_tokens"] = trace["prompt_tokens"]
    assert not fitted(read(log), **KNOWN)[1]["passed"]
    assert fitted(read(log.assign(cached_tokens=cached)), **KNOWN)[1]["passed"]


def thinking(log, share):
    """Some requests think for a second and a half before their first token."""
    thinks = 1.5 * (np.random.default_rng(0).random(len(log)) < share)
    return log.assign(ttft_s=log["ttft_s"] + thinks, e2e_s=log["e2e_s"] + thinks)


@pytest.mark.slow
def test_a_model_that_misses_the_logs_tail_gives_no_prediction(read):
    timings, row = fitted(read(thinking(fleet_log(traffic(4, 600)), 0.25)), **KNOWN)
    assert not row["passed"] and "p90 time to first token" in question(timings).why_not()
    assert row["measured_p90_ttft_s"] > 1.5 > 10 * row["measured_p50_ttft_s"]


@pytest.mark.slow
def test_a_tail_that_only_a_stricter_objective_decides_on_stops_only_that_question(read):
    timings, row = fitted(read(thinking(fleet_log(traffic(4, 3000)), 0.025)), **KNOWN)
    assert row["passed"] and question(timings).why_not() is None
    for strict in (Objectives(ttft_s={"p99": 1}), Objectives(ttft_s=1, attainment_pct=99)):
        assert "held-out requests" in question(timings, strict).why_not()
        assert not columns_of(question(timings, strict, run_if_gate_fails=True))["gate_passed"]


@pytest.mark.parametrize("seed", range(10))
def test_a_right_model_passes_whatever_the_objectives(seed):
    rng = np.random.default_rng(seed)
    true = {name: rng.lognormal(0, 0.6, 400) for name in ("ttft_s", "tpot_s", "e2e_s")}
    noisy = {f"predicted_{name}": own * rng.lognormal(0, 0.05, 400) for name, own in true.items()}
    held_out = HeldOut(pd.DataFrame(true | noisy), limit_pct=10)
    for share_pct in (None, 50, 90, 99, 100):
        assert held_out.missed_goal({"ttft_s": rng.uniform(0.3, 5)}, share_pct) is None


@pytest.mark.slow
def test_a_replica_that_only_fails_is_listed_and_a_fleet_that_shrank_says_so(read):
    large, small = fleet_log(traffic(16, 800), 4), fleet_log(traffic(6, 400, seed=1), 2)
    log = pd.concat([large, small.assign(arrival_s=small["arrival_s"] + large["arrival_s"].max())]).assign(
        status=200
    )
    broken = traffic(2, 100).assign(replica="pod-9", status=500, output_tokens=0)
    result = fit_requests(read(pd.concat([log, broken])), Fitting(**KNOWN))
    assert (result.fit["replicas"], result.fit["most_replicas"]) == (2, 4)
    assert {each["replica"]: each["failed_pct"] for each in result.replicas if each["failed_pct"]} == {
        "pod-9": 100
    }


@pytest.mark.parametrize(
    ("fleet", "left"),
    [
        ([(1, 1), (1, 1), (1, 0.01)], [(1, 1), (1, 0.01)]),
        ([(1.5, 1), (1, 1), (1, 1)], [(1.5, 1), (1, 1)]),
        ([(1, 3), (1, 1), (1, 1)], [(1, 3), (1, 1)]),
    ],
    ids=["a canary", "a slow replica", "a busy one"],
)
def test_the_replica_that_is_lost_is_the_one_that_is_missed_most(fleet, left):
    assert list(after_the_worst_loss(tuple(Unevenness(*each) for each in fleet), 2)) == left


def test_rows_that_an_export_repeats_count_once(read):
    log = fleet_log(traffic(6, 200))
    twice = read(pd.concat([log, log.iloc[50:]]))
    assert twice["left_out"].fillna("fitted").value_counts().to_dict() == {
        "fitted": 200,
        "not_generated": 150,
    }


@pytest.mark.parametrize(("silences", "rate_per_s"), [(1, 4), (5, 1.33)])
def test_an_outage_does_not_lower_the_traffics_rate_and_a_rhythm_does(read, tmp_path, silences, rate_per_s):
    trace = traffic(4, 600).assign(output_tokens=5)
    trace["arrival_s"] += 60 * (trace.index * (silences + 1) // len(trace))
    read(fleet_log(trace))
    arrival_s = prepare_trace(str(tmp_path / "log.csv"), Traffic(), log_loads=())["arrival_s"]
    assert len(trace) / arrival_s.max() == pytest.approx(rate_per_s, rel=0.1)


def test_pods_that_have_gone_do_not_count_and_new_ones_do(read):
    log = fleet_log(traffic(12, 1200), 3, "round_robin")
    log.loc[(log.index > 600) & (log["replica"] == "pod-1"), "replica"] = "pod-new"
    routed = routing_of(served_requests(read(log)))
    assert routed.routing == "round_robin" and sorted(routed.weights.index) == ["pod-0", "pod-2", "pod-new"]


def test_answers_overtake_each_other_only_between_servers(read):
    served = served_requests(read(fleet_log(traffic(20, 1500), 4)))
    assert nested_answers(on_one_clock(served)).shows_several_servers()
    assert nested_answers(on_one_clock(by_replica(served))).overtaking == 0


def test_the_pieces_of_a_long_log_have_its_end_and_all_the_requests_that_they_met(read):
    served = by_replica(served_requests(read(fleet_log(traffic(8, 12_000).assign(output_tokens=12), 2))))
    pieces = pieces_of(served, 3000)
    own = pieces[~pieces["is_context"]]
    assert 3000 <= len(own) < 5000 and own["arrival_s"].max() == served["arrival_s"].max()
    for _, piece in pieces.groupby("lane"):
        began_s = piece["arrival_s"][~piece["is_context"]].min()
        lane = served[served["replica"] == piece["replica"].iloc[0]]
        running = lane[(lane["arrival_s"] < began_s) & (lane["arrival_s"] + lane["e2e_s"] > began_s)]
        assert set(running["arrival_s"]) <= set(piece["arrival_s"])
