"""What latency a cell gets."""

from dataclasses import replace

from inferlab.report.basis import attainment
from inferlab.report.decision import Brief, Decision, Origin
from inferlab.report.latencies import latency_name
from inferlab.report.ledger import Cited
from inferlab.report.text import LATENCY_NAMES, listed
from inferlab.studies.replay.decisions import (
    Replays,
    configuration_of,
    not_known,
    predicted,
    subject_of_replay,
    tail_of,
    with_its_basis,
)
from inferlab.studies.replay.slos import has_shared_limits, statistics_of


def _attainment(replays: Replays, cell: Cited) -> str:
    whole = attainment(cell, replays.objectives(cell), cell["sustained"])
    if not cell.has("autoscale"):
        return whole
    return (
        f"{whole}, with {cell.number('worst_hour_attainment_pct')} within the limits in the worst hour, on "
        f"{cell.number('gpu_hours')} GPU-hours"
    )


def _cell_answer(replays: Replays, cell: Cited) -> str:
    metrics = dict.fromkeys(["ttft_s", "tpot_s", *statistics_of(replays.objectives(cell))])
    latencies = (
        "; ".join(f"**{LATENCY_NAMES[metric]}** {predicted(replays, cell, metric)}" for metric in metrics)
        + "."
    )
    answer = f"At this load, {_attainment(replays, cell)}."
    if cell["rejected"]:
        answer = (
            f"**{cell.number('rejected')} of {cell.number('requests')} requests are rejected**, the first "
            f"because {cell.quote('first_rejection')}. {answer} The latencies are of the rest:"
        )
    if cell["overloaded"]:
        return (
            f"**It is overloaded:** it is offered {cell.number('offered_per_s')} and can serve "
            f"{cell.number('saturation_per_s')}, so its latencies grow with the trace's length. {answer} {latencies}"
        )
    return f"{answer} {latencies}"


def _load(cell: Cited) -> str:
    if cell.has("concurrency"):
        return cell.counted("concurrency", "concurrent user")
    return cell.number("offered_per_s") if cell.has("offered_per_s") else "one burst"


def _expected(replays: Replays, cell: Cited) -> str:
    """The latencies that its objectives limit."""
    objectives, latencies = replays.objectives(cell), []
    for metric, statistic in statistics_of(objectives).items():
        for row in replays.latencies.rows(cell=cell["cell"], metric=metric, statistic=statistic):
            latencies.append(f"a {latency_name(metric, statistic)} of {row.number('overall_s')}")
    clauses = [f"it {'meets' if cell['sustained'] else 'misses'} the SLOs"]
    if has_shared_limits(objectives):
        clauses.append(f"{cell.number('attainment_pct')} of requests are within the limits")
    if cell.has("autoscale"):
        clauses.append(f"it uses {cell.number('gpu_hours')} GPU-hours")
    return f"expect {listed(latencies)}; {listed(clauses)}" if latencies else listed(clauses)


def _cell_brief(replays: Replays, cell: Cited) -> Brief:
    load = _load(cell)
    if cell["overloaded"]:
        outcome = f"it is overloaded: its queue grows without bound above {cell.number('saturation_per_s')}"
        verdict = f"It is overloaded at {load}: add capacity"
    else:
        outcome = _expected(replays, cell)
        verdict = f"It meets the SLOs at {load}" if cell["sustained"] else f"It misses the SLOs at {load}"
    doubts = [f"It rejects {cell.counted('rejected', 'request')}."] if cell["rejected"] else []
    if any(
        row and row["too_few"]
        for row in (tail_of(replays, cell, metric) for metric in statistics_of(replays.objectives(cell)))
    ):
        doubts.append("The trace has too few requests for a reliable percentile.")
    return Brief(
        f"At {load} ({cell.name('cell')}), {outcome}.",
        Origin.ESTIMATED,
        doubt=" ".join(doubts),
        verdict=verdict,
        objectives=replays.objectives(cell),
    )


def _beside_its_measurement(replays: Replays, cell: Cited, estimate: Decision) -> Decision:
    """A replay on a profile that failed validation shows how far off that is, and advises nothing."""
    means = [
        row for row in replays.latencies.rows(cell=cell["cell"], statistic="mean") if row.has("measured_s")
    ]
    failed = "the profile failed validation, so nothing is predicted"
    verdict = "No prediction yet: profile again on a quiet machine"
    if not means:
        brief = Brief(
            f"The latency of {cell.name('cell')} is not known: {failed}.", Origin.ESTIMATED, verdict=verdict
        )
        return replace(
            estimate, brief=brief, answer=f"**Not known:** {failed}.", evidence=["Nothing was measured."]
        )
    measured = listed(f"{LATENCY_NAMES[row['metric']]} {row.number('measured_s')}" for row in means)
    replayed = listed(f"{LATENCY_NAMES[row['metric']]} {row.number('predicted_s')}" for row in means)
    sentence = f"At {_load(cell)} ({cell.name('cell')}), this machine's run had a mean {measured}"
    return replace(
        estimate,
        brief=Brief(f"{sentence}.", Origin.MEASURED, verdict=verdict),
        answer=f"**Only the measurement counts:** {failed}. {sentence}.",
        evidence=[f"For comparison, its simulation gave a mean {replayed}."],
    )


def cell_decision(replays: Replays, cell: Cited) -> Decision:
    question = f"What latency will {cell.name('cell')} get, at {_load(cell)}?"
    what = f"The latency of {cell.name('cell')}"
    subject = subject_of_replay(replays, cell, f"replay/{cell['cell']}/trace")
    if cell.has("skipped"):
        return not_known(cell, question, subject, what, f"It was skipped: {cell.quote('skipped')}.")
    if cell["rejected"] == cell["requests"]:
        why = f"Every request was rejected, the first because {cell.quote('first_rejection')}."
        return not_known(cell, question, subject, what, why)
    evidence = [
        f"An estimate, from a simulation of {cell.number('requests')} requests with the latency model "
        f"{cell.name('timings')}, with {configuration_of(cell)}."
    ]
    if cell.has("mean_e2e_low_s"):
        ttft, tpot, e2e = (cell.estimate(f"mean_{name}", "_s") for name in ("ttft", "tpot", "e2e"))
        evidence.append(
            f"Over all the latency models that fit about as well, the mean TTFT is {ttft}, the mean TPOT {tpot} and "
            f"the mean end-to-end latency {e2e}."
        )
    doubts = []
    if any(row and row["too_few"] for row in (tail_of(replays, cell, metric) for metric in LATENCY_NAMES)):
        doubts.append("A † marks a percentile with too few samples.")
    if cell.has("unmeasured"):
        doubts.append(f"It was not measured: {cell.quote('unmeasured')}.")
    decision = Decision(
        question=question,
        subject=subject,
        brief=_cell_brief(replays, cell),
        answer=_cell_answer(replays, cell),
        evidence=evidence,
        weaknesses=doubts,
        rests_on=[],
    )
    decision = with_its_basis(replays, cell, decision)
    if not cell["gate_passed"] and replays.ledger.has(f"replay/{cell['cell']}/measured"):
        return _beside_its_measurement(replays, cell, decision)
    return decision
