"""What the first page says of a what-if and a search, on a made-up server whose steps are quick to time."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from inferlab.records.tables import write_table
from inferlab.report.decision import Rank
from inferlab.report.first_page import first_page
from inferlab.report.ledger import Ledger
from inferlab.report.text import plain_text
from inferlab.scenario.objectives import Objectives
from inferlab.scenario.trace import prepare_trace
from inferlab.scenario.traffic import Traffic
from inferlab.search.evaluate import evaluate
from inferlab.studies.calibration.tables import PEAK
from inferlab.studies.replay import tables
from inferlab.studies.replay.analyze import as_measured, capacities, compare, reading_of
from inferlab.studies.replay.capacity import probe_rates
from inferlab.studies.replay.section import section
from inferlab.studies.replay.what_if import explore
from inferlab.timings.pricer import Verdict
from logged_fleet import traffic
from scenarios import LINEAR, scenario_of

SLOS = Objectives(ttft_s={"p99": 0.5}, tpot_s=None)
FAILED = LINEAR._replace(verdict=Verdict(False, "its error is 40%"))


def fleet(rate, timings=LINEAR, objectives=SLOS, **keys):
    """One replica carries about ten requests a second."""
    return scenario_of(timings, traffic(rate, 600), objectives, kv_blocks=50_000, **keys)


def reported(folder, today, multiples=None, is_what_if=True, tested=None, logged=None, price=None):
    """The replay's section, from the tables that its jobs would write."""
    objectives = today.objectives.model_dump()
    probes = pd.DataFrame(probe_rates(today, 200))
    rows = {
        "replay/cells": (tables.CELLS, []),
        "replay/latencies": (tables.LATENCIES, []),
        "replay/capacity": (tables.CAPACITY, capacities("a", probes, price)),
        "replay/capacity/a/probes": (tables.PROBES, probes.to_dict("records")),
        "timings/linear/costs": (tables.CELLS, []),  # only its stamp is read
    }
    if tested:
        rows["replay/capacity/a/peak"] = (PEAK, [tested | {"search": "a", "timings": "linear"}])
    if is_what_if:
        answers = explore(today, multiples or [2], [], price, tested=tested)
        answers.headroom[0] |= {} if logged is None else as_measured(logged, today.objectives)
        for name, own in answers._asdict().items():
            rows[f"replay/what_if/a/{name}"] = (getattr(tables, name.upper()), own)
    spec = {
        "timings": "linear",
        "objectives": objectives,
        "configurations": {"objectives": objectives},
        "deployment": {},
        "workload": {},
        "log_loads": None if logged is None else [],
        "traffic_multiples": multiples or [2],
        "is_launch_stated": bool(multiples),
        "fleet_sizes": [],
        "cells": [],
    }
    stamp = {"format": 1, "spec": spec, "models": {}, "measured_on": [], "wildcards": {"search": "a"}}
    stamp["inputs"] = [{"path": "results/timings/linear/costs.parquet"}]
    for name, (schema, own) in rows.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_table(folder / f"{name}.parquet", schema, own, stamp)
    return section(Ledger(folder, [str(folder / f"{name}.parquet") for name in rows]))


def verdict(result):
    brief = result.decisions[0].brief
    return plain_text(brief.verdict), brief.rank


def page(result):
    return plain_text(first_page({"replay": result}, date(2026, 1, 1), lambda exhibit: ""))


def stored(folder, name):
    return pd.read_parquet(folder / f"replay/{name}.parquet")


def test_launch_day_gets_an_order_with_its_cost_and_the_generated_search_stays_off_the_page(tmp_path):
    result = reported(tmp_path, fleet(12, replicas=2), [4], price=2.5)
    needed = stored(tmp_path, "what_if/a/scenarios")["replicas_needed"].max()
    assert verdict(result) == (f"Launch day fails: add {needed - 2} replicas", Rank.ORDER) and needed > 3
    assert f"{needed - 2} more GPUs" in page(result) and f"cost from 5 to {2.5 * needed:g}" in page(result)
    assert page(result).count("carries up to") == 1 and result.decisions[1].brief.rank is Rank.DETAIL
    (explorer,) = result.explorers
    choices = [tuple(each.number for each in point.choices) for point in explorer.points]
    assert sorted(choices) == [(1, 1), (1, 2), (4, 1), (4, 2)] and choices[explorer.start] == (1, 2)
    labels = [plain_text(row[0]) for row in result.decisions[0].brief.table.rows]
    assert labels[:3] == ["Today's peak", "One replica lost", "2.00× the peak"] and "4.00× the peak" in labels


@pytest.mark.parametrize(
    ("rate", "multiples", "expected", "rank"),
    [
        (3, None, "The fleet has ", Rank.ORDER),
        (3, [1.5], "Launch day holds", Rank.ORDER),
        (18, [1.5], "Today's peak is already too much: add ", Rank.URGENT),
    ],
)
def test_a_what_ifs_verdict(tmp_path, rate, multiples, expected, rank):
    said, own_rank = verdict(reported(tmp_path, fleet(rate), multiples))
    assert said.startswith(expected) and own_rank is rank


def test_objectives_that_no_fleet_meets_get_no_order(tmp_path):
    result = reported(tmp_path, fleet(3, objectives=Objectives(ttft_s=0.001)))
    assert verdict(result) == ("The SLOs are missed at any traffic, even with more replicas", Rank.URGENT)


@pytest.mark.parametrize(("rate", "is_too_much"), [(3, False), (18, True)])
def test_a_search_says_first_that_its_traces_own_rate_is_above_the_capacity(tmp_path, rate, is_too_much):
    said, rank = verdict(reported(tmp_path, fleet(rate), is_what_if=False))
    assert (rank is Rank.URGENT) == is_too_much
    assert said.startswith("Today's traffic is already too much" if is_too_much else "It carries up to")


CONFIRMED = {
    "confirmed_per_s": 4.0,
    "confirmed_low_per_s": 3.5,
    "confirmed_high_per_s": 4.5,
    "error_pct": 150.0,
}
MISSED = {"missed_at_per_s": 4.0, "unconfirmed": "it missed at every rate"}


@pytest.mark.parametrize("is_what_if", [True, False])
@pytest.mark.parametrize("loads", [CONFIRMED, MISSED])
def test_real_loads_count_over_the_prediction(tmp_path, loads, is_what_if):
    today = fleet(6)
    assert evaluate(today).is_sustained()
    result = reported(tmp_path, today, is_what_if=is_what_if, tested=loads | {"predicted_per_s": 10.0})
    assert "already too much: add" in verdict(result)[0] and verdict(result)[1] is Rank.URGENT
    if is_what_if:
        assert stored(tmp_path, "what_if/a/headroom")["headroom_times"][0] == pytest.approx(4 / 6, rel=0.1)
        assert stored(tmp_path, "what_if/a/scenarios")["replicas_needed"][0] >= 2


def test_a_measured_peak_gives_the_headroom_where_nothing_is_predicted(tmp_path):
    result = reported(tmp_path, fleet(2, FAILED), tested=CONFIRMED | {"predicted_per_s": None})
    assert verdict(result)[0].startswith("Real loads show 2.") and "Measured" in page(result)


@pytest.mark.parametrize("timings", [LINEAR, FAILED])
def test_a_log_that_missed_its_objectives_is_said_first_whatever_is_predicted(tmp_path, timings):
    log = traffic(3, 600).assign(measured_ttft_s=np.where(np.arange(600) % 20, 0.1, 2), measured_e2e_s=3.0)
    result = reported(tmp_path, fleet(3, timings), logged=log)
    assert "already misses its SLOs" in verdict(result)[0] and verdict(result)[1] is Rank.URGENT
    assert "The log itself shows a p99 TTFT of 2 s" in page(result)


@pytest.mark.parametrize("is_what_if", [True, False])
@pytest.mark.parametrize(("is_run", "expected"), [(False, "No prediction yet"), (True, "Do not act on this")])
def test_a_failed_validation_gets_no_confident_verdict(tmp_path, is_run, expected, is_what_if):
    result = reported(tmp_path, fleet(18, FAILED, run_if_gate_fails=is_run), is_what_if=is_what_if)
    assert verdict(result)[0].startswith(expected) and "run_if_gate_fails" not in page(result)


@pytest.mark.parametrize(
    ("stated", "metric", "label", "statistic"),
    [
        ({"ttft_s": 0.5, "attainment_pct": 99}, "ttft_s", "p99 TTFT", lambda values: values.quantile(0.99)),
        ({"ttft_s": {"p99.9": 0.8}}, "ttft_s", "p99.9 TTFT", lambda values: values.quantile(0.999)),
        ({"ttft_s": None, "e2e_s": {"mean": 1}}, "e2e_s", "mean end-to-end latency", pd.Series.mean),
    ],
)
def test_figures_and_tables_have_the_objectives_own_statistic(tmp_path, stated, metric, label, statistic):
    today = fleet(4, objectives=Objectives(tpot_s=None, **stated))
    result = reported(tmp_path, today)
    answer = stored(tmp_path, "capacity").iloc[0]
    replay = evaluate(today.at_rate(answer["rate_per_s"]))
    expected = statistic(pd.Series(replay.outcome.counted[metric]))
    assert answer[f"slo_{metric}"] == pytest.approx(expected)
    for name in ("capacity-a", "headroom-a"):
        (axes,) = result.figure(name).figure.axes
        drawn = np.concatenate([line.get_ydata() for line in axes.lines])
        assert axes.get_ylabel() == f"{label} (s)" and np.isclose(drawn, expected).any()
    assert "1 replicas" not in [
        text.get_text() for text in result.figure("capacity-a").figure.legends[0].texts
    ]
    headers = plain_text(" ".join(header for each in result.exhibits for header in each.headers))
    assert label in headers and "p90" not in headers

    requests = replay.requests.assign(forest_ttft_s=np.nan, forest_e2e_s=np.nan)
    unmeasured = requests.assign(measured_ttft_s=np.nan, measured_e2e_s=np.nan)
    rows = pd.DataFrame(compare("a", requests, unmeasured, objectives=today.objectives))
    own = rows.set_index(["metric", "statistic"])["overall_s"][metric, label.split()[0]]
    assert own == pytest.approx(statistic(requests[metric]))


def test_a_server_that_is_split_over_several_gpus_pays_for_them_all():
    split = LINEAR._replace(hosting=LINEAR.hosting.model_copy(update={"tensor_parallel": 4}))
    costs = [
        capacities("a", pd.DataFrame(probe_rates(fleet(3, timings), 200)), 1.0)[0]["cost_per_million_tokens"]
        for timings in (LINEAR, split)
    ]
    assert costs[1] == pytest.approx(4 * costs[0])


def test_what_was_left_out_of_a_trace_is_kept_for_the_report(tmp_path):
    rows = traffic(2, 200)
    rows.loc[199, "arrival_s"] = 1e8
    rows.to_csv(path := tmp_path / "trace.csv", index=False)
    trace = prepare_trace(str(path), Traffic(window_s=(5, 50), prompt_scale=2, cap_tokens=900, rate_scale=2))
    assert "1 whose time lies far from all the others" in reading_of(trace)["trace_notes"]
    assert reading_of(prepare_trace(None, Traffic())) == {"trace_notes": None}
