"""What all decisions from a replay share: their subject, what they assume and what weakens them."""

from dataclasses import replace
from typing import NamedTuple

from inferlab.report.basis import assumptions, basis_weaknesses
from inferlab.report.decision import Brief, Decision, Origin, Subject, files_of, subject_of
from inferlab.report.ledger import ABSENT, Cited, Ledger, Source
from inferlab.report.text import listed

NOTABLE_SLOWDOWN_PCT, NOTABLE_ERROR_PCT = 8, 10
MEANS = {"ttft_s": "TTFT", "tpot_s": "TPOT", "e2e_s": "end-to-end latency"}
PARALLELISMS = {
    "tensor_parallel": "tensor-parallel ranks",
    "data_parallel": "data-parallel ranks",
    "expert_parallel": "expert-parallel ranks",
    "replicas": "replicas",
}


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


def configuration_of(row: Cited) -> str:
    parts = [
        f"at most {row.number('max_num_seqs')} requests at once",
        f"{row.number('max_num_batched_tokens')} tokens per step",
    ]
    for name, words in PARALLELISMS.items():
        if row[name] > 1:
            parts.append(f"{row.number(name)} {words}")
    return listed(parts)


def _cost_model(row: Cited) -> str:
    return row.source.ledger.priced_by(row["timings"])


def is_learned(row: Cited) -> bool:
    return _cost_model(row).endswith("/costs")


def subject_of_replay(replays: Replays, row: Cited, trace_table: str) -> Subject:
    traffic = files_of(replays.ledger.stamp(trace_table), "")
    if not traffic:
        is_drawn = "synthetic" in replays.ledger.stamp(trace_table)["spec"]["workload"]
        traffic = "synthetic traffic" if is_drawn else "the load that this study measured"
    return subject_of(replays.ledger.stamp(_cost_model(row)), traffic)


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
    if is_learned(row):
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
        return [], ["**No replay of these timings was held against a measurement.**"], []
    worst = max(means, key=lambda each: abs(each["error_pct"]))
    sentence = (
        f"Against measurements, a simulated mean latency erred by {worst.number('error_pct')} at worst."
    )
    tables = [table for each in means if replays.ledger.has(table := f"replay/{each['cell']}/measured")]
    if abs(worst["error_pct"]) <= NOTABLE_ERROR_PCT:
        return [sentence], [], tables
    cell, sentence = replays.cells.row(cell=worst["cell"]), f"**{sentence}**"
    if abs(cell["machine_slowdown_pct"]) > NOTABLE_SLOWDOWN_PCT:
        sentence += f" {drift_beside(cell, [worst])}"
    return [], [sentence], tables


def with_its_basis(replays: Replays, row: Cited, decision: Decision) -> Decision:
    """With what every estimate on those timings assumes, and what weakens it."""
    agreeing, disagreeing, measured = _against_measurements(replays, row)
    return replace(
        decision,
        evidence=[*decision.evidence, *assumptions(row), *agreeing],
        weaknesses=[*decision.weaknesses, *basis_weaknesses(row), *disagreeing],
        rests_on=[_cost_model(row), *measured],
    )


def not_known(row: Cited, question: str, subject: Subject, what: str, why: str) -> Decision:
    return Decision(
        question=question,
        subject=subject,
        brief=Brief(f"{what} is not known, since it could not be replayed.", Origin.ESTIMATED),
        answer=f"**Not known.** {why}",
        evidence=["Nothing was replayed."],
        weaknesses=["There is no answer to rely on."],
        rests_on=[_cost_model(row)],
    )
