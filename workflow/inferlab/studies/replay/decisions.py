"""What all decisions from a replay share: their subject, what they assume and what weakens them."""

from dataclasses import replace
from typing import NamedTuple

from inferlab.hardware.drift_verdict import NOTABLE_ERROR_PCT, explains_error, is_notable, remedy
from inferlab.report.basis import assumptions, basis_weaknesses
from inferlab.report.decision import Brief, Decision, Grave, Origin, Subject, subject_of, traffic_of
from inferlab.report.ledger import ABSENT, Cited, Ledger, Source
from inferlab.report.text import code, listed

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
    if row.values.get("other_settings"):
        parts.append(row.name("other_settings"))
    return listed(parts)


def _cost_model(row: Cited) -> str:
    return row.source.ledger.priced_by(row["timings"])


def is_learned(row: Cited) -> bool:
    return _cost_model(row).endswith("/costs")


def subject_of_replay(replays: Replays, row: Cited, trace_table: str) -> Subject:
    stamp = replays.ledger.stamp(trace_table)
    traffic = traffic_of(stamp, is_drawn="synthetic" in stamp["spec"]["workload"])
    return subject_of(replays.ledger.stamp(_cost_model(row)), traffic)


def drift_beside(cell: Cited, means: list[Cited]) -> str:
    """How much of a mean's error the machine's own change of speed explains, and what to do."""
    sentence = f"A fixed probe's time had moved by {cell.number('machine_slowdown_pct')} since the profile."
    for mean in means:
        if mean.has("error_without_drift_pct"):
            sentence += (
                f" With every step scaled by as much, the error of {mean.number('error_pct')} in mean "
                f"{MEANS[mean['metric']]} would be about {mean.number('error_without_drift_pct')}."
            )
    return f"{sentence} To compare them at one speed, {remedy(cell['machine_slowdown_pct'], 'measure_trace', code)}."


def is_machine_error(cell: Cited, latency: Cited) -> bool:
    return explains_error(
        cell["machine_slowdown_pct"], latency["error_pct"], latency["error_without_drift_pct"]
    )


def _worst(means: list[Cited]) -> Cited:
    return max(means, key=lambda each: abs(each["error_pct"]))


def _against_measurements(replays: Replays, row: Cited) -> tuple[list[str], list[Grave], list[str]]:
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
        return [], [Grave("No replay of these timings was held against a measurement")], []
    tables = [table for each in means if replays.ledger.has(table := f"replay/{each['cell']}/measured")]
    cells = {cell["cell"]: cell for cell in alike}
    drifted = [each for each in means if is_machine_error(cells[each["cell"]], each)]
    evidence, weaknesses = [], []
    if drifted:
        worst = _worst(drifted)
        cell = cells[worst["cell"]]
        weaknesses.append(
            Grave(
                "The machine's speed changed after the profile",
                f", so the measured run of "
                f"{cell.name('cell')} does not test the latency model. {drift_beside(cell, [worst])}",
            )
        )
    # The other latencies of such a run can be right by chance, so they are no evidence for the model.
    spoiled = {each["cell"] for each in drifted}
    means = [
        each
        for each in means
        if each["cell"] not in spoiled
        or (abs(each["error_pct"]) > NOTABLE_ERROR_PCT and not is_machine_error(cells[each["cell"]], each))
    ]
    if means:
        worst = _worst(means)
        cell = cells[worst["cell"]]
        which = "the other measurements" if drifted else "measurements"
        sentence = f"Against {which}, a simulated mean latency erred by {worst.number('error_pct')} at worst"
        if abs(worst["error_pct"]) <= NOTABLE_ERROR_PCT:
            evidence.append(f"{sentence}.")
        elif is_notable(cell["machine_slowdown_pct"]):
            weaknesses.append(Grave(sentence, f". {drift_beside(cell, [worst])}"))
        else:
            weaknesses.append(Grave(sentence))
    return evidence, weaknesses, tables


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
