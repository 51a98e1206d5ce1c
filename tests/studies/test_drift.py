"""A machine that changes speed between a profile and its checks. The probes and the waits are scripted."""

from types import SimpleNamespace

import pandas as pd
import pytest

from inferlab.engine.settings import EngineSettings
from inferlab.formats.timing_tables import step_row
from inferlab.formats.traces import TRACE
from inferlab.hardware import drift
from inferlab.records.journal import Journal
from inferlab.records.tables import as_frame, write_table
from inferlab.report.ledger import Ledger
from inferlab.report.text import plain_text
from inferlab.scenario.objectives import Objectives
from inferlab.search.evaluate import evaluate
from inferlab.step import Step
from inferlab.studies.predictor.in_one_process import gated
from inferlab.studies.profile import sweep as sweep_module
from inferlab.studies.profile.analyze import steps_table
from inferlab.studies.profile.settings import Timing
from inferlab.studies.profile.sweep import Point, Prepared, Sweep
from inferlab.studies.profile.tables import PROFILED_STEPS, STEP_SAMPLES
from inferlab.studies.replay import measure
from inferlab.studies.replay.analyze import compare, summarize_cell
from inferlab.studies.replay.cell import replay_cell
from inferlab.studies.replay.cell_decision import cell_decision
from inferlab.studies.replay.decisions import Replays
from inferlab.studies.replay.drift import machine_slowdown_pct, replay_with_drift
from inferlab.studies.replay.settings import ReplaySettings
from inferlab.studies.replay.tables import CELLS, LATENCIES, MEASURED, REQUESTS, RUN
from made_up_timings import SHAPE
from scenarios import scenario_of
from tiny import tiny_config

FOUR_AT_ONCE = {"max_num_seqs": 4, "max_num_batched_tokens": 2048, "kv_blocks": 1000}
# The second visit was disturbed and timed again. Its many samples must not count.
PROFILED = pd.DataFrame(
    [(0, 0, 0, 1.0, 2.0), *[(1, 0, 0, 3.0, 9.0)] * 5, (1, 0, 1, 1.0, 2.0)],
    columns=["point", "visit", "attempt", "probe_ms", "drift_probe_ms"],
)


def test_the_slowdown_is_against_the_visits_that_were_kept():
    measured = pd.DataFrame({"probe_ms": [1.5], "drift_probe_ms": [2.6]})
    assert machine_slowdown_pct(measured, PROFILED) == pytest.approx(30)
    assert machine_slowdown_pct(measured, PROFILED.assign(drift_probe_ms=None)) == pytest.approx(50)
    assert machine_slowdown_pct(measured.assign(drift_probe_ms=None), PROFILED) == pytest.approx(50)
    assert pd.isna(machine_slowdown_pct(measured.assign(probe_ms=None, drift_probe_ms=None), PROFILED))


@pytest.mark.parametrize(("probe_pct", "left_pct"), [(30, 0), (0, -23.1)])
def test_drift_is_told_from_error(clean_timings, probe_pct, left_pct):
    """A burst on a machine that is 30% slower takes 30% longer, whether or not the probe saw why."""
    trace = pd.DataFrame(
        {"arrival_s": [0.0] * 12, "prompt_tokens": 300, "output_tokens": 20, "prefix_hashes": None}
    )
    scenario = scenario_of(gated(*clean_timings, SHAPE), trace, **FOUR_AT_ONCE)
    requests = evaluate(scenario).requests.assign(forest_ttft_s=None, forest_e2e_s=None)
    requests = requests.astype({"forest_ttft_s": float, "forest_e2e_s": float})
    measured = trace.assign(measured_ttft_s=1.3 * requests["ttft_s"], measured_e2e_s=1.3 * requests["e2e_s"])
    rows = compare("cell", requests, measured, replay_with_drift(scenario, probe_pct))
    means = pd.DataFrame(rows).query("statistic == 'mean'")
    assert means["error_pct"].tolist() == pytest.approx([-23.1] * 3, abs=0.1)
    assert means["error_without_drift_pct"].tolist() == pytest.approx([left_pct] * 3, abs=0.1)


class Machine:
    """Its clock, its probes and its timer. Everything takes `slowdown` times as long as in the profile."""

    method = "scripted"

    def __init__(self):
        self.slowdown, self.now_s, self.waited_s, self.recovers_after_s = 1.0, 0.0, 0.0, None

    def perf_counter(self):
        return self.now_s

    def sleep(self, seconds):
        self.now_s += seconds + 1e-9  # a real sleep never ends early

    def wait(self, seconds):
        self.waited_s += seconds
        if self.recovers_after_s is not None and self.waited_s >= self.recovers_after_s:
            self.slowdown = 1.0

    def ready(self, work):
        return work

    def milliseconds(self, work):
        return work() * self.slowdown


@pytest.fixture
def machine(monkeypatch):
    machine = Machine()
    for module in (measure, sweep_module):
        monkeypatch.setattr(module, "make_probe", lambda device: lambda: machine.slowdown)
        monkeypatch.setattr(module, "make_drift_probe", lambda device: lambda: 2 * machine.slowdown)
    monkeypatch.setattr(drift, "time", SimpleNamespace(sleep=machine.wait))
    monkeypatch.setattr(measure, "time", machine)
    return machine


def measured_trace(machine, monkeypatch, device, slowdowns, unseen=(1, 1, 1), concurrency=None):
    """Each attempt starts at the next of `slowdowns`. A step takes 0.1 s, times that and what the probe misses."""
    attempts = iter([(1, 1), *zip(slowdowns, unseen, strict=False)])  # the first engine only warms up

    class Batcher(measure.Batcher):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            machine.slowdown, self.unseen = next(attempts)

        def step(self):
            machine.now_s += 0.1 * machine.slowdown * self.unseen
            return super().step()

    monkeypatch.setattr(measure, "Batcher", Batcher)
    trace = as_frame(pd.DataFrame({"arrival_s": [0.0, 5.0], "prompt_tokens": 8, "output_tokens": 3}), TRACE)
    rows = measure.measure_trace(trace, tiny_config(), EngineSettings(), device, concurrency, PROFILED)
    return as_frame(rows, MEASURED)


@pytest.mark.parametrize("concurrency", [None, 1])
@pytest.mark.parametrize(
    ("slowdowns", "kept"),
    [([1.1], 1.1), ([3, 1], 1), ([0.5, 1], 1), ([3, 1.5, 2], 1.5), ([0.5, 1.3, 0.7], 1.3)],
)
def test_a_trace_that_drifted_is_run_again_and_the_nearest_attempt_is_kept(
    machine, monkeypatch, cpu, slowdowns, kept, concurrency
):
    machine.recovers_after_s = 3
    measured = measured_trace(machine, monkeypatch, cpu, slowdowns, concurrency=concurrency)
    assert measured["attempts"].tolist() == [len(slowdowns)] * 2
    assert measured["measured_e2e_s"].tolist() == pytest.approx([0.3 * kept] * 2)
    assert machine_slowdown_pct(measured, PROFILED) == pytest.approx(100 * (kept - 1))
    assert (machine.waited_s == 0) == (len(slowdowns) == 1)


def test_the_probe_alone_chooses_the_attempt(machine, monkeypatch, cpu):
    machine.recovers_after_s = 1
    measured = measured_trace(machine, monkeypatch, cpu, [1.5, 1], unseen=[1 / 1.5, 4])
    assert measured["measured_e2e_s"].tolist() == pytest.approx([1.2] * 2)


@pytest.mark.parametrize("slowdown", [3, 0.5])
def test_a_machine_that_stays_at_another_speed_costs_one_short_wait(machine, monkeypatch, cpu, slowdown):
    measured = measured_trace(machine, monkeypatch, cpu, [slowdown])
    assert measured["attempts"].tolist() == [1, 1] and machine.waited_s == drift.WAIT_S
    assert machine_slowdown_pct(measured, PROFILED) == pytest.approx(100 * (slowdown - 1))


def step_samples(machine, device, prepare=lambda: Prepared(lambda: 10.0, {}), profiled=PROFILED):
    points = [Point(step_row(Step(decodes=[n]), 1) | {"backend": "none"}, prepare) for n in (8, 16, 32)]
    sweep = Sweep(device, machine, Timing(passes=2, samples=1), Journal(), profiled=profiled)
    return as_frame(sweep.run(points, None), STEP_SAMPLES)


@pytest.mark.parametrize(
    ("slowdown", "recovers_after_s", "visits", "waited_s", "kept"),
    [
        (1.1, None, 6, 0, 1.1),
        (3, 4, 12, 4, 1),
        (3, None, 6, 10, 3),
        (0.5, None, 6, 10, 0.5),
        (0.5, 4, 12, 4, 1),
    ],
)
def test_whole_steps_are_timed_at_the_profiles_speed_or_say_how_far_from_it(
    machine, cpu, slowdown, recovers_after_s, visits, waited_s, kept
):
    """All visits are equally slow, so the sweep's own probes alone would find none of them disturbed."""
    machine.slowdown, machine.recovers_after_s = slowdown, recovers_after_s
    samples = step_samples(machine, cpu)
    steps = as_frame(steps_table(samples, PROFILED), PROFILED_STEPS)
    assert (len(samples), machine.waited_s) == (visits, waited_s)
    assert steps["median_ms"].tolist() == pytest.approx([10 * kept] * 3)
    assert steps["machine_slowdown_pct"].tolist() == pytest.approx([100 * (kept - 1)] * 3)


def test_whole_steps_are_retaken_a_bounded_number_of_times(machine, cpu):
    def slow_again():
        machine.slowdown = 3
        return Prepared(lambda: 10.0, {})

    machine.recovers_after_s = 1
    assert step_samples(machine, cpu, slow_again)["attempt"].value_counts().to_dict() == {0: 6, 1: 6, 2: 6}


def test_stored_steps_are_compared_with_todays_profile(machine, cpu):
    machine.slowdown = 3
    samples = step_samples(machine, cpu)
    again = PROFILED.assign(probe_ms=3 * PROFILED["probe_ms"], drift_probe_ms=3 * PROFILED["drift_probe_ms"])
    assert steps_table(samples, again)["machine_slowdown_pct"].tolist() == pytest.approx([0] * 3)


def test_the_drift_of_whole_steps_is_not_known_where_a_released_table_lacks_the_probe(machine, cpu):
    machine.slowdown, released = 3, PROFILED.assign(drift_probe_ms=None)
    samples = step_samples(machine, cpu, profiled=released)
    assert (len(samples), machine.waited_s) == (6, 0)
    for steps in (steps_table(samples, released), steps_table(samples.assign(drift_probe_ms=None), PROFILED)):
        assert steps["machine_slowdown_pct"].isna().all() and steps["median_ms"].tolist() == [30] * 3


def decision_of_a_cell(folder, timings, slowdown, seen, **columns):
    """The measured burst took `slowdown` times its prediction, and the probe `seen` times as long as usual."""
    trace = as_frame(
        pd.DataFrame({"arrival_s": [0.0] * 12, "prompt_tokens": 300, "output_tokens": 20}), TRACE
    )
    scenario = scenario_of(gated(*timings, SHAPE), trace, **FOUR_AT_ONCE)
    replayed = replay_cell(scenario)
    requests, run = as_frame(replayed.requests, REQUESTS), as_frame([replayed.run | {"cell": "a"}], RUN)
    measured = trace.assign(
        measured_ttft_s=slowdown * requests["ttft_s"], measured_e2e_s=slowdown * requests["e2e_s"]
    )
    seen_pct = 100 * (seen - 1)
    cell = (
        summarize_cell(run, requests, measured, Objectives()) | {"machine_slowdown_pct": seen_pct} | columns
    )
    tables = {
        "replay/cells": (CELLS, [cell]),
        "replay/latencies": (
            LATENCIES,
            compare("a", requests, measured, replay_with_drift(scenario, seen_pct)),
        ),
        "replay/a/trace": (TRACE, trace),
        "replay/a/measured": (TRACE, []),
        "predictor/gpu/cost_model": (TRACE, []),  # only its stamp is read
    }
    spec = {"objectives": {"a": Objectives().model_dump()}, "workload": {"synthetic": {}}}
    stamp = {"format": 1, "spec": spec, "models": {}, "inputs": [], "measured_on": []}
    for name, (schema, rows) in tables.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_table(folder / f"{name}.parquet", schema, rows, stamp)
    ledger = Ledger(folder, [str(folder / f"{name}.parquet") for name in tables])
    cells = ledger.source("replay/cells", "cell")
    replays = Replays(ledger, cells, ledger.source("replay/latencies", "cell", "metric", "statistic"))
    return cell_decision(replays, cells.row(cell="a"))


def weaknesses_of_a_cell(*arguments):
    return plain_text(" ".join(map(str, decision_of_a_cell(*arguments).weaknesses)))


@pytest.mark.slow
def test_the_built_in_replays_on_a_profile_that_fails_are_shown_and_advise_nothing(tmp_path, clean_timings):
    built_in = ReplaySettings().or_default()
    assert all(cell.measure and cell.run_if_gate_fails for cell in built_in.cells.values())
    assert not any(search.run_if_gate_fails for search in built_in.capacity.values())
    decision = decision_of_a_cell(tmp_path, clean_timings, 3, 1, gate_passed=False)
    said = plain_text(f"{decision.brief.sentence} {decision.answer}")
    assert "this machine's run had a mean TTFT" in said and "expect" not in said and "meet" not in said
    assert decision.brief.origin == "Measured" and "its simulation gave a mean TTFT" in decision.evidence[0]


@pytest.mark.parametrize(
    ("slowdown", "seen", "is_the_machine", "rules"),
    [
        (3, 2.3, True, "measure_trace"),
        (1.3, 1.6, True, "measure_trace"),
        (0.5, 0.55, True, "measure_attention measure_dense measure_trace"),
        (1.2, 1.12, True, "measure_trace"),
        (3, 1.12, False, "measure_trace"),
        (3, 0.8, False, "measure_attention measure_dense measure_trace"),
        (3, 1, False, None),
    ],
)
@pytest.mark.slow
def test_the_report_puts_an_error_on_the_machine_only_when_the_probe_saw_it_drift_that_way(
    tmp_path, clean_timings, slowdown, seen, is_the_machine, rules
):
    said = weaknesses_of_a_cell(tmp_path, clean_timings, slowdown, seen)
    assert ("The machine's speed changed after the profile" in said) == is_the_machine
    assert ("the worst error in a mean latency" in said) != is_the_machine
    assert f"--forcerun {rules}" in said if rules else "--forcerun" not in said
