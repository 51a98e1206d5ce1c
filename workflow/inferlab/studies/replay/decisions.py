"""What latency a cell gets and what rate a search finds, each with all that weakens it."""

from typing import NamedTuple

from inferlab.report.basis import assumptions, basis_weaknesses
from inferlab.report.decision import Decision, Subject, files_of, subject_of
from inferlab.report.ledger import ABSENT, Cited, Ledger, Source
from inferlab.report.text import stated_objectives
from inferlab.simulator.tables import FEW_REQUESTS
from inferlab.studies.replay.figures import SHORT_NAMES
from inferlab.studies.replay.settings import SWEPT

NOTABLE_SLOWDOWN_PCT, NOTABLE_ERROR_PCT = 8, 10
MEANS = {"ttft_s": "TTFT", "tpot_s": "TPOT", "e2e_s": "end-to-end latency"}
NOTABLE_PEAK_ERROR_PCT = 15
NEAR_SATURATION = 0.99  # the rate is rounded down to three digits
FAR_BELOW_SATURATION = 0.1


class Replays(NamedTuple):
    ledger: Ledger
    cells: Source
    latencies: Source


def predicted(latencies: Source, cell: Cited, metric: str) -> str:
    """The mean, then the tail."""
    rows = {row["statistic"]: row for row in latencies.rows(cell=cell["cell"], metric=metric)}
    if not rows:
        return ABSENT
    mean, tail = (rows[statistic].number("overall_s") for statistic in ("mean", "p99"))
    return f"{mean}, {tail}†" if rows["p99"]["too_few"] else f"{mean}, {tail}"


def _configuration(row: Cited) -> str:
    parts = [
        f"{SHORT_NAMES[name]} {row.number(name)}"
        for name in SWEPT
        if name != "tensor_parallel" or not _is_learned(row)
    ]
    for name, short_name in (("data_parallel", "DP"), ("expert_parallel", "EP")):
        if row[name] > 1:
            parts.append(f"{short_name} {row.number(name)}")
    return ", ".join(parts)


def _cost_model(row: Cited) -> str:
    return row.source.ledger.priced_by(row["timings"])


def _is_learned(row: Cited) -> bool:
    return _cost_model(row).endswith("/costs")


def subject_of_replay(replays: Replays, row: Cited, trace_table: str, load: str = "") -> Subject:
    traffic = files_of(replays.ledger.stamp(trace_table), "")
    if not traffic:
        is_drawn = "synthetic" in replays.ledger.stamp(trace_table)["spec"]["workload"]
        traffic = "synthetic traffic" if is_drawn else "the load that this study measured"
    subject = subject_of(replays.ledger.stamp(_cost_model(row)), traffic + load)
    return subject._replace(hardware=f"{subject.hardware} (the timings {row.name('timings')})")


def drift_beside(cell: Cited, means: list[Cited]) -> str:
    """How much of a mean's error the machine's own change of speed explains."""
    sentence = f"A fixed probe's time had moved by {cell.number('machine_slowdown_pct')} since the profile."
    for mean in means:
        if mean.has("error_without_drift_pct"):
            sentence += (
                f" With every step scaled by as much, the error of {mean.number('error_pct')} in mean "
                f"{MEANS[mean['metric']]} would be about {mean.number('error_without_drift_pct')}."
            )
    return sentence


def _against_measurements(replays: Replays, row: Cited) -> tuple[list[str], list[str], list[str]]:
    """What measured cells on the same timings show: as evidence, as weaknesses, and their tables."""
    if _is_learned(row):
        held_out = f"Of its timings, {row.quote('gate_reason')}."
        return [held_out] if row["gate_passed"] else [], [], []
    alike = replays.cells.rows(timings=row["timings"], tensor_parallel=row["tensor_parallel"])
    means = [
        each
        for cell in alike
        for each in replays.latencies.rows(cell=cell["cell"], statistic="mean")
        if each.has("error_pct")
    ]
    if not means:
        return [], ["No replay of these timings was held against a measurement."], []
    worst = max(means, key=lambda each: abs(each["error_pct"]))
    sentence = f"On measured traces, a replayed mean erred by {worst.number('error_pct')} at worst."
    tables = [table for each in means if replays.ledger.has(table := f"replay/{each['cell']}/measured")]
    if abs(worst["error_pct"]) <= NOTABLE_ERROR_PCT:
        return [sentence], [], tables
    cell = replays.cells.row(cell=worst["cell"])
    if abs(cell["machine_slowdown_pct"]) > NOTABLE_SLOWDOWN_PCT:
        sentence += f" {drift_beside(cell, [worst])}"
    return [], [sentence], tables


def estimated_decision(
    replays: Replays,
    row: Cited,
    question: str,
    subject: Subject,
    answer: str,
    evidence: list[str],
    doubts: list[str],
) -> Decision:
    agreeing, disagreeing, measured = _against_measurements(replays, row)
    return Decision(
        question=question,
        subject=subject,
        answer=answer,
        evidence=[*evidence, *assumptions(row), *agreeing],
        weaknesses=[*doubts, *basis_weaknesses(row), *disagreeing],
        rests_on=[_cost_model(row), *measured],
    )


def _not_known(row: Cited, question: str, subject: Subject, why: str) -> Decision:
    return Decision(
        question=question,
        subject=subject,
        answer=f"**Not known.** {why}",
        evidence=["Nothing was replayed."],
        weaknesses=["There is no answer to rely on."],
        rests_on=[_cost_model(row)],
    )


def _cell_answer(replays: Replays, cell: Cited) -> str:
    ttft, tpot = (predicted(replays.latencies, cell, metric) for metric in ("ttft_s", "tpot_s"))
    latencies = f"**TTFT** {ttft}; **TPOT** {tpot} (mean, then p99)."
    objectives = stated_objectives(replays.cells.stamp["spec"]["objectives"][cell["cell"]])
    answer = f"Of all its requests, {cell.number('attainment_pct')} meet {objectives}."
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


def cell_decision(replays: Replays, cell: Cited) -> Decision:
    question, load = f"What latency will {cell.name('cell')} get?", ", all sent at one instant"
    if cell.has("concurrency"):
        load = f" from {cell.number('concurrency')} concurrent users"
    elif cell.has("offered_per_s"):
        load = f" at {cell.number('offered_per_s')}"
    subject = subject_of_replay(replays, cell, f"replay/{cell['cell']}/trace", load)
    if cell.has("skipped"):
        return _not_known(cell, question, subject, f"It was skipped: {cell.quote('skipped')}.")
    if cell["rejected"] == cell["requests"]:
        why = f"Every request was rejected, the first because {cell.quote('first_rejection')}."
        return _not_known(cell, question, subject, why)
    evidence = [
        f"An estimate, from a replay of {cell.number('requests')} requests with {_configuration(cell)}."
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
    return estimated_decision(replays, cell, question, subject, _cell_answer(replays, cell), evidence, doubts)


def _no_rate(best: Cited, stated: str) -> tuple[str, list[str]]:
    """The answer and its evidence."""
    answer = f"**None** meets {stated}, even at a very low rate."
    if best["rejected_pct"] > 0:
        answer += (
            f" At any rate, {best.number('rejected_pct')} of the requests are rejected: they have no tokens, or "
            "exceed `max_model_len` or the KV cache. Raise those, or set `cap_tokens`."
        )
    elif best["p90_queued_s"] > best["p90_ttft_s"] / 2:
        answer += (
            " The requests arrive in bursts that stay bursts at any rate, and queue behind each other. If the "
            "trace's clock is coarse, give it finer arrival times. Otherwise use more replicas, or a cell with "
            "`concurrency`."
        )
    else:
        answer += " Loosen the objectives, or try more ranks or a faster device."
    evidence = (
        f"An estimate. At best, with {_configuration(best)}, {best.number('attainment_pct')} meet the objectives. "
        f"Nine in ten have a TTFT within {best.number('p90_ttft_s')} and a TPOT within {best.number('p90_tpot_s')}."
    )
    return answer, [evidence]


def _rate(rows: list[Cited], stated: str) -> tuple[str, list[str]]:
    """The answer and its evidence."""
    best = rows[0]
    answer = (
        f"**Up to {best.number('rate_per_s')}** ({best.number('rate_low_per_s')} to "
        f"{best.number('rate_high_per_s')}), of which {best.number('attainment_pct')} meet {stated}. "
        f"{'That is with' if _is_learned(best) else 'Use'} {_configuration(best)}."
    )
    if best.has("cost_per_million_tokens"):
        answer += f" A million output tokens cost {best.number('cost_per_million_tokens')}."
    fastest = max((row for row in rows if row["sustained"]), key=lambda row: row["rate_per_s"])
    if fastest["rate_per_s"] > best["rate_per_s"]:
        answer += " That gets the most from each device; "
        answer += f"{_configuration(fastest)} carries {fastest.number('rate_per_s')}."
    evidence = (
        f"An estimate, confirmed by a replay of all {best.number('requests')} requests at that rate "
        f"(`rate_scale` {best.number('rate_scale')}). A tenth faster, {best.number('tenth_above_attainment_pct')} "
        f"meet the objectives. Above {best.number('saturation_per_s')} the queue grows without end."
    )
    return answer, [evidence]


def _search_doubts(rows: list[Cited]) -> list[str]:
    best, doubts = rows[0], []
    if best["sustained"] and best["rate_per_s"] > NEAR_SATURATION * best["saturation_per_s"]:
        doubts.append("The rate is bounded by throughput, not by the objectives: leave headroom below it.")
    if best["sustained"] and best["tenth_above_attainment_pct"] >= best["attainment_pct"] - 1:
        doubts.append(
            "A tenth faster still looks good only because the trace ends before its queue has grown."
        )
    if best["sustained"] and best["rate_per_s"] < FAR_BELOW_SATURATION * best["saturation_per_s"]:
        doubts.append(
            "The rate is the trace's mean, and far below saturation: its bursts or the objectives decide it."
        )
    if best["sustained"] and best["rejected_pct"] > 0:
        doubts.append(
            f"At any rate, {best.number('rejected_pct')} of the requests are rejected, and count as misses."
        )
    if best["requests"] < FEW_REQUESTS:
        doubts.append(f"The trace has only {best.number('requests')} requests.")
    skipped = {row["tensor_parallel"]: row for row in rows if row.has("skipped")}
    for row in skipped.values():
        doubts.append(f"TP {row.number('tensor_parallel')} was skipped: {row.quote('skipped')}.")
    return doubts


def _on_the_server(peak: Cited) -> tuple[str, list[str], list[str]]:
    """What real loads add to the answer, to its evidence and to its weaknesses."""
    if peak.has("unconfirmed"):
        refuted = ""
        if peak.has("missed_at_per_s"):
            refuted = f" **But the server missed them in a real load of {peak.number('missed_at_per_s')}.**"
        return refuted, [], [f"**The peak is not confirmed on the server:** {peak.quote('unconfirmed')}."]
    answer = (
        f" On the server, **real loads confirm {peak.number('confirmed_per_s')}** where "
        f"{peak.number('predicted_per_s')} was predicted."
    )
    evidence = (
        f"Short real loads stopped meeting the objectives at {peak.number('measured_edge_per_s')}, and their replays "
        f"at {peak.number('predicted_edge_per_s')}. The confirmed peak is the predicted one times that ratio."
    )
    if abs(peak["error_pct"]) <= NOTABLE_PEAK_ERROR_PCT:
        return answer, [evidence], []
    return (
        answer,
        [evidence],
        [f"**The prediction is off by {peak.number('error_pct')}**, so go by the confirmed peak."],
    )


def capacity_decision(replays: Replays, rows: list[Cited], probes: Source) -> Decision:
    """`rows` has the search's configurations, the best first."""
    best = rows[0]
    question, subject = (
        f"What request rate can {best.name('search')} carry?",
        subject_of_replay(replays, best, probes.name),
    )
    if best.has("skipped"):
        return _not_known(best, question, subject, f"The search was skipped: {best.quote('skipped')}.")
    stated = stated_objectives(probes.stamp["spec"]["configurations"]["objectives"])
    answer, evidence = _rate(rows, stated) if best["sustained"] else _no_rate(best, stated)
    doubts = _search_doubts(rows)
    if best["sustained"] and replays.ledger.has(peak := f"replay/capacity/{best['search']}/peak"):
        confirmed, agreeing, disagreeing = _on_the_server(replays.ledger.source(peak).row())
        answer, evidence, doubts = answer + confirmed, evidence + agreeing, disagreeing + doubts
    return estimated_decision(replays, best, question, subject, answer, evidence, doubts)
