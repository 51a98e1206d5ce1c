"""Objectives by percentile, from measured requests to the report's sentences."""

import numpy as np
import pandas as pd
import pytest

from inferlab.client.sample_size import requests_for
from inferlab.latency import statistics
from inferlab.records.tables import as_frame, write_table
from inferlab.report.ledger import Ledger
from inferlab.report.text import plain_text
from inferlab.scenario.objectives import Objectives
from inferlab.studies.concurrency import analyze_generation, tables
from inferlab.studies.concurrency.check import generation_findings
from inferlab.studies.concurrency.figures import load_figure
from inferlab.studies.concurrency.load_decisions import load_decisions
from inferlab.studies.concurrency.settings import ConcurrencySettings, Limits

# The heavier load has the same median, and a slow tail of one request in twenty-five.
TTFTS_S = {1: np.linspace(0.1, 0.9, 100), 2: [*np.linspace(0.1, 0.9, 100)[:96], 5, 5, 5, 5]}


def analysed(folder, times=1, count=None, **stated):
    objectives = Objectives(**{"tpot_s": None} | stated)
    rows = [
        {
            "load": f"rate-{rate}",
            "kind": "rate",
            "offered": rate,
            "lag_s": 0,
            "itl_s": [],
            "output_tokens": 11,
        }
        | {
            "position": n,
            "arrival_s": n / rate,
            "ended_s": n / rate + ttft + 1,
            "ttft_s": ttft,
            "e2e_s": ttft + 1,
        }
        for rate, ttfts in TTFTS_S.items()
        for n, ttft in enumerate([*ttfts][:count] * times)
    ]
    windows = [
        {"load": f"rate-{rate}", "window_s": 100 / rate, "client_cpu_s": 0, "cache_defeated": True}
        for rate in TTFTS_S
    ]
    requests, windows = as_frame(rows, tables.REQUESTS), as_frame(windows, tables.WINDOWS)
    stamp = {"format": 1, "spec": {"objectives": objectives.model_dump()}, "models": {}, "inputs": []}
    stamp["measured_on"] = [{"device": "server", "name": "s"}]
    paths = folder / "loads.parquet", folder / "latencies.parquet"
    write_table(paths[0], tables.LOADS, analyze_generation.loads(requests, windows, objectives), stamp)
    write_table(paths[1], tables.LATENCIES, analyze_generation.latencies(requests, objectives), stamp)
    ledger = Ledger(folder, map(str, paths))
    return ledger.source("loads", "load"), ledger.source("latencies", "load", "metric", "statistic")


def said(loads, latencies):
    (decision,) = load_decisions(loads, "", latencies)
    return plain_text(" ".join([decision.answer, *decision.evidence, *map(str, decision.weaknesses)]))


def test_a_load_is_sustained_only_if_every_percentile_holds(tmp_path):
    loads, latencies = analysed(tmp_path, times=3, ttft_s={"p50": 0.7, "p98": 3})
    assert loads.frame["sustained"].tolist() == [True, False]
    assert loads.rows()[1]["attainment_pct"] == 96 and loads.rows()[1]["missed_objectives"] == "ttft_s.p98"
    words = said(loads, latencies)
    assert (
        "up to 1 requests/s: over 300 requests, it meets the SLOs. The SLOs are p50 TTFT ≤ 0.7 s, p98 TTFT ≤ 3 s."
        in words
    )
    assert "the p98 TTFT was 0.884 s" in words


def test_a_percentile_whose_interval_is_open_is_said_to_be_unsure(tmp_path):
    assert "too few to be sure of the p95 TTFT." in said(*analysed(tmp_path, ttft_s={"p95": 3}))


def test_a_median_that_holds_is_not_told_as_a_share_that_falls_short(tmp_path):
    loads, latencies = analysed(tmp_path, ttft_s={"p50": 0.7})
    words = said(loads, latencies)
    assert (loads.frame["attainment_pct"] < 90).all()
    assert "sustains up to 2 requests/s" in words and "%" not in words and "too few" not in words


def test_where_no_load_holds_the_missed_objective_is_named(tmp_path):
    words = said(*analysed(tmp_path, ttft_s={"mean": 0.2, "p99": 3}))
    assert (
        "the nearest, 1 requests/s, misses the limit on mean TTFT." in words
        and "the mean TTFT was 0.5" in words
    )
    assert "on both sides" not in words


def test_a_percentile_that_is_missed_though_its_value_is_within_the_limit_is_explained(tmp_path):
    words = said(*analysed(tmp_path, ttft_s={"p99": 0.895}))
    assert "misses the limit on p99 TTFT" in words and "was 0.892 s" in words and "on both sides" in words


def test_the_figure_draws_the_statistic_that_is_limited(tmp_path):
    loads, latencies = analysed(tmp_path, ttft_s={"p50": 0.7, "p98": 3})
    levels = pd.DataFrame(
        1, [0], ["concurrency", *(f"decisions{end}_per_s" for end in ("", "_low", "_high"))]
    )
    _, ttft, tpot = load_figure(levels, loads.frame, latencies.frame, loads.stamp["spec"]["objectives"]).axes
    assert (ttft.get_ylabel(), tpot.get_ylabel()) == ("p98 TTFT (s)", "p90 TPOT (s)")
    assert list(ttft.lines[0].get_ydata()) == pytest.approx([0.884, 5], abs=1e-3)
    end_to_end = load_figure(levels, loads.frame, latencies.frame, {"e2e_s": {"p99": 9}}).axes[-1]
    assert (
        end_to_end.get_ylabel() == "p99 end-to-end latency (s)" and len(end_to_end.lines[0].get_ydata()) == 2
    )


def test_check_limits_the_90th_percentile(tmp_path):
    loads, latencies = analysed(tmp_path)
    finding, _ = generation_findings(loads.frame, latencies.frame, Limits(ttft_s={"p90": 0.8}))
    assert finding.value == pytest.approx(0.82) and not finding.holds()


@pytest.mark.parametrize(
    ("count", "stated", "needed"),
    [(16, {}, 50), (4, {"ttft_s": {"p95": 3}}, 100), (96, {"ttft_s": {"p99": 3}}, 500)],
)
def test_too_few_requests_sustain_nothing_and_the_answer_says_how_many_it_takes(
    tmp_path, count, stated, needed
):
    loads, latencies = analysed(tmp_path, count=count, **stated)
    words = said(loads, latencies)
    assert not loads.frame["sustained"].any() and "sustains" not in words
    assert (
        "It is not known" in words
        and f"{count} requests cannot show that they hold: that takes {needed}." in words
    )


@pytest.mark.parametrize("limits", [{"ttft_s": {"p95": 3}}, {"min_attainment_pct": 95}])
def test_no_limit_of_a_check_holds_on_too_few_requests(tmp_path, limits):
    def finding(count):
        loads, latencies = analysed(tmp_path, count=count)
        return next(generation_findings(loads.frame, latencies.frame, Limits(**limits)))

    assert not finding(4).holds() and "takes 100 requests, and the load had 4" in finding(4).checked("a").why
    assert not finding(99).holds() and finding(100).holds()


@pytest.mark.parametrize(
    ("settings", "limits", "requests"),
    [
        ({}, {}, 50),
        ({"objectives": {"attainment_pct": 50}}, {}, 50),
        ({"objectives": {"tpot_s": {"p99": 1}}}, {"ttft_s": {"p95": 1}}, 500),
        ({}, {"ttft_s": {"mean": 1, "p95": 1}}, 100),
        ({}, {"min_attainment_pct": 99.9}, 5000),
        ({}, {"min_attainment_pct": 100}, 500),
        ({"generation": {"requests": 4}}, {"ttft_s": {"p95": 1}}, 4),
    ],
)
def test_a_load_has_as_many_requests_as_its_limits_need_unless_it_states_them(settings, limits, requests):
    assert ConcurrencySettings(**settings).loads(Limits(**limits))["requests"] == requests


@pytest.mark.parametrize("share_pct", [50, 90, 95, 99, 99.9])
def test_the_requests_needed_are_those_from_which_a_percentile_is_not_marked(share_pct):
    def is_marked(count):
        return statistics("ttft_s", np.ones(count), {"p": share_pct / 100})[-1]["too_few"]

    assert is_marked(requests_for(share_pct) - 1) and not is_marked(requests_for(share_pct))
