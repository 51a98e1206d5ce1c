"""What all decisions from a replay share: their subject, what they assume and what weakens them."""

from dataclasses import replace
from typing import NamedTuple

from inferlab.hardware.drift_verdict import NOTABLE_ERROR_PCT, explains_error, is_notable, remedy
from inferlab.report.basis import assumptions, basis_weaknesses
from inferlab.report.decision import Brief, Decision, Grave, Origin, Rank, Subject, subject_of, traffic_of
from inferlab.report.ledger import ABSENT, Cited, Ledger, Source
from inferlab.report.text import LATENCY_NAMES, code, listed
from inferlab.scenario.objectives import MEAN
from inferlab.studies.replay.slos import Stated, statistics_of

UNVALIDATED = "Do not act on this estimate yet"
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

    def objectives(self, cell: Cited) -> Stated:
        stated: Stated = self.cells.stamp["spec"]["objectives"][cell["cell"]]
        return stated


def tail_of(replays: Replays, cell: Cited, metric: str) -> Cited | None:
    """At the objective's own percentile, or at the usual one where it has none."""
    statistic = statistics_of(replays.objectives(cell)).get(metric, MEAN)
    rows = replays.latencies.rows(
        cell=cell["cell"], metric=metric, statistic="p99" if statistic == MEAN else statistic
    )
    return next(iter(rows), None)


def predicted(replays: Replays, cell: Cited, metric: str) -> str:
    """The mean, then the tail."""
    if not (tail := tail_of(replays, cell, metric)):
        return ABSENT
    mean = replays.latencies.row(cell=cell["cell"], metric=metric, statistic=MEAN).number("overall_s")
    return f"mean {mean}, {tail.name('statistic')} {tail.number('overall_s')}{'†' * tail['too_few']}"


def configuration_of(row: Cited) -> str:
    parts = [
        f"at most {row.counted('max_num_seqs', 'concurrent request')}",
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
    sentence = (
        f"A fixed benchmark's time had changed by {cell.number('machine_slowdown_pct')} since the profile."
    )
    for mean in means:
        if mean.has("error_without_drift_pct"):
            sentence += (
                f" With every step scaled by as much, the error of {mean.number('error_pct')} in mean "
                f"{LATENCY_NAMES[mean['metric']]} would be about {mean.number('error_without_drift_pct')}."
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
        held_out = f"In validation, {row.quote('gate_reason')}."
        return [held_out] if row["gate_passed"] else [], [], []
    alike = replays.cells.rows(timings=row["timings"], tensor_parallel=row["tensor_parallel"])
    means = [
        each
        for cell in alike
        for each in replays.latencies.rows(cell=cell["cell"], statistic="mean")
        if each.has("error_pct")
    ]
    if not means:
        return [], [Grave("No simulation on this latency model was compared with a measurement")], []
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
        sentence = f"Compared with {which}, the worst error in a mean latency is {worst.number('error_pct')}"
        if abs(worst["error_pct"]) <= NOTABLE_ERROR_PCT:
            evidence.append(f"{sentence}.")
        elif is_notable(cell["machine_slowdown_pct"]):
            weaknesses.append(Grave(sentence, f". {drift_beside(cell, [worst])}"))
        else:
            weaknesses.append(Grave(sentence))
    return evidence, weaknesses, tables


def _before_its_validation(brief: Brief, row: Cited) -> Brief:
    """Who fits a latency model to ask a question wants that answer first."""
    return brief._replace(rank=min(brief.rank, Rank.ORDER)) if is_learned(row) else brief


def with_its_basis(replays: Replays, row: Cited, decision: Decision) -> Decision:
    """With what every estimate from that latency model assumes, and what weakens it."""
    agreeing, disagreeing, measured = _against_measurements(replays, row)
    brief = decision.brief
    if not row["gate_passed"]:
        brief = brief._replace(verdict=UNVALIDATED, rank=max(brief.rank, Rank.ORDER))
    return replace(
        decision,
        brief=_before_its_validation(brief, row),
        evidence=[
            *decision.evidence,
            *assumptions(row),
            *filter(None, [row.quote("trace_notes")]),
            *agreeing,
        ],
        weaknesses=[*decision.weaknesses, *basis_weaknesses(row), *disagreeing],
        rests_on=[*decision.rests_on, _cost_model(row), *measured],
    )


def not_known(row: Cited, question: str, subject: Subject, what: str, why: str) -> Decision:
    verdict, cause = (
        "No answer yet: correct the deployment",
        "the deployment cannot run this traffic as it is described",
    )
    if not row["gate_passed"]:
        verdict, cause = (
            "No prediction yet: fix the latency model first",
            "there is no validated latency model to simulate it with",
        )
    return Decision(
        question=question,
        subject=subject,
        brief=_before_its_validation(
            Brief(f"{what} is not known, since {cause}.", Origin.ESTIMATED, verdict=verdict), row
        ),
        answer=f"**Not known.** {why}",
        evidence=["Nothing was simulated."],
        weaknesses=["There is no answer to rely on."],
        rests_on=[_cost_model(row)],
    )
