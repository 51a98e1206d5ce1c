"""What a trace's own latencies or a fleet's metrics show. That holds whether or not a latency model can replay them."""

from dataclasses import replace

from inferlab.report.decision import Decision, Origin, Rank
from inferlab.report.ledger import Cited
from inferlab.report.text import listed
from inferlab.studies.replay.slos import Stated, has_shared_limits, slo_latencies


def _with(decision: Decision, row: Cited, measured: str) -> Decision:
    is_all_there_is = row.has("skipped") and decision.brief.origin is Origin.ESTIMATED
    brief = decision.brief._replace(
        sentence=f"{decision.brief.sentence} {measured}",
        origin=Origin.MEASURED
        if is_all_there_is or decision.brief.origin is Origin.MEASURED
        else Origin.BOTH,
    )
    return replace(decision, brief=brief, answer=f"{decision.answer} {measured}")


def _missed_today(decision: Decision, row: Cited, lead: str) -> Decision:
    """A miss that was measured comes before any estimate, unless the estimate explains it."""
    brief = decision.brief._replace(sentence=f"{lead} {decision.brief.sentence}", rank=Rank.URGENT)
    if decision.brief.rank is Rank.URGENT and row["gate_passed"]:
        return replace(decision, brief=brief, answer=f"{decision.answer} {lead}")
    verdict = "The running fleet already misses its SLOs: find the cause first"
    return replace(decision, brief=brief._replace(verdict=verdict), answer=f"**{lead}** {decision.answer}")


def with_what_was_metered(decision: Decision, row: Cited) -> Decision:
    if not row.has("measured_mean_replicas"):
        return decision
    shown = [
        f"{row.number('measured_mean_replicas')} replicas on average and {row.number('measured_most_replicas')} at most"
    ]
    if row.has("measured_ttft_within_low_pct"):
        low, high = (row.number(f"measured_ttft_within_{end}_pct") for end in ("low", "high"))
        is_exact = row["measured_ttft_within_low_pct"] == row["measured_ttft_within_high_pct"]
        shown.append(f"{low if is_exact else f'{low} to {high}'} of the requests within the limit on TTFT")
    if row.has("measured_worst_tpot_s"):
        shown.append(f"a mean TPOT of {row.number('measured_worst_tpot_s')} in the worst window")
    decision = _with(decision, row, f"The metrics themselves show {listed(shown)}.")
    if row.has("misses_ttft") and row["misses_ttft"]:
        return _missed_today(decision, row, "The running fleet misses its TTFT objective.")
    return decision


def with_what_was_logged(
    decision: Decision, row: Cited, objectives: Stated, is_today: bool = False
) -> Decision:
    """Where nothing is predicted, that is the answer. With `is_today`, the log is of the fleet in question."""
    if not row.has("measured_attainment_pct"):
        return decision
    sentence = f"The log itself shows {slo_latencies(row, objectives, 'measured_')}"
    if has_shared_limits(objectives):
        sentence += (
            f", and {row.number('measured_attainment_pct')} of its answered requests were within the limits"
        )
    if is_today and not row["measured_meets_slos"]:
        return _missed_today(
            _with(decision, row, f"{sentence}."), row, "The logged requests missed the SLOs."
        )
    if row.has("skipped"):
        return _with(decision, row, f"{sentence}.")
    return replace(decision, evidence=[f"{sentence}.", *decision.evidence])
