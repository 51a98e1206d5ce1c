"""What latency a cell gets."""

from dataclasses import replace

from inferlab.report.basis import attainment
from inferlab.report.decision import Brief, Decision, Origin
from inferlab.report.ledger import Cited
from inferlab.report.text import listed
from inferlab.studies.replay.decisions import (
    MEANS,
    Replays,
    configuration_of,
    not_known,
    predicted,
    subject_of_replay,
    with_its_basis,
)


def _attainment(replays: Replays, cell: Cited) -> str:
    whole = attainment(cell, replays.cells.stamp["spec"]["objectives"][cell["cell"]], cell["sustained"])
    if not cell.has("autoscale"):
        return whole
    return (
        f"{whole}, with {cell.number('worst_hour_attainment_pct')} within the limits in the worst hour, on "
        f"{cell.number('gpu_hours')} GPU-hours"
    )


def _cell_answer(replays: Replays, cell: Cited) -> str:
    ttft, tpot = (predicted(replays.latencies, cell, metric) for metric in ("ttft_s", "tpot_s"))
    latencies = f"**TTFT** {ttft}; **TPOT** {tpot} (mean, then p99)."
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
        return f"{cell.number('concurrency')} concurrent users"
    return cell.number("offered_per_s") if cell.has("offered_per_s") else "one burst"


def _cell_brief(replays: Replays, cell: Cited) -> Brief:
    lead = f"At {_load(cell)} ({cell.name('cell')}),"
    if cell["overloaded"]:
        return Brief(
            f"{lead} it is overloaded: its queue grows without end above {cell.number('saturation_per_s')}.",
            Origin.ESTIMATED,
        )
    means = []
    for metric in ("ttft", "tpot"):
        for row in replays.latencies.rows(cell=cell["cell"], metric=f"{metric}_s", statistic="mean"):
            mean = (
                cell.estimate(f"mean_{metric}", "_s")
                if cell.has(f"mean_{metric}_s")
                else row.number("overall_s")
            )
            means.append(f"{metric.upper()} {mean}")
    return Brief(
        f"{lead} expect a mean {listed(means)}; {_attainment(replays, cell)}.",
        Origin.ESTIMATED,
        f"{cell.number('rejected')} requests are rejected." if cell["rejected"] else "",
    )


def _beside_its_measurement(replays: Replays, cell: Cited, estimate: Decision) -> Decision:
    """A replay on a profile that failed validation shows how far off that is, and advises nothing."""
    means = [
        row for row in replays.latencies.rows(cell=cell["cell"], statistic="mean") if row.has("measured_s")
    ]
    failed = "the profile failed validation, so nothing is predicted"
    if not means:
        brief = Brief(f"The latency of {cell.name('cell')} is not known: {failed}.", Origin.ESTIMATED)
        return replace(
            estimate, brief=brief, answer=f"**Not known:** {failed}.", evidence=["Nothing was measured."]
        )
    measured = listed(f"{MEANS[row['metric']]} {row.number('measured_s')}" for row in means)
    replayed = listed(f"{MEANS[row['metric']]} {row.number('predicted_s')}" for row in means)
    sentence = f"At {_load(cell)} ({cell.name('cell')}), this machine's run had a mean {measured}"
    return replace(
        estimate,
        brief=Brief(f"{sentence}; {failed}.", Origin.MEASURED),
        answer=f"**Only the measurement counts**, since {failed}. {sentence}.",
        evidence=[f"For comparison, its replay gave a mean {replayed}."],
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
        f"An estimate, from a replay of {cell.number('requests')} requests on the timings "
        f"{cell.name('timings')}, with {configuration_of(cell)}."
    ]
    if cell.has("mean_e2e_low_s"):
        ttft, tpot, e2e = (cell.estimate(f"mean_{name}", "_s") for name in ("ttft", "tpot", "e2e"))
        evidence.append(
            f"With the range over all costs that fit about as well, the mean TTFT is {ttft}, the mean TPOT {tpot} and "
            f"the mean end-to-end latency {e2e}."
        )
    doubts = []
    if any(row["too_few"] for row in replays.latencies.rows(cell=cell["cell"], statistic="p99")):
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
