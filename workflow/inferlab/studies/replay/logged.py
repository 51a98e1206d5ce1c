"""What a trace's own latencies or a fleet's metrics show. That holds whether or not a latency model can replay them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from inferlab.report.decision import Brief, Decision, Origin
from inferlab.report.ledger import Cited
from inferlab.report.text import listed, stated_objectives


def with_what_was_metered(decision: Decision, row: Cited) -> Decision:
    """A miss that was measured comes before any estimate."""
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
    sentences = [decision.brief.sentence, f"The metrics themselves show {listed(shown)}."]
    lead = (
        ["The running fleet misses its TTFT objective."]
        if row.has("misses_ttft") and row["misses_ttft"]
        else []
    )
    return replace(
        decision,
        brief=decision.brief._replace(sentence=" ".join([*lead, *sentences])),
        answer=" ".join([*lead, decision.answer, sentences[1]]),
    )


def with_what_was_logged(decision: Decision, row: Cited, objectives: Mapping[str, Any]) -> Decision:
    """Where nothing is predicted, that is the answer."""
    if not row.has("measured_attainment_pct"):
        return decision
    sentence = (
        f"The log itself shows a mean TTFT of {row.number('measured_mean_ttft_s')} and a mean TPOT of "
        f"{row.number('measured_mean_tpot_s')}, and {row.number('measured_attainment_pct')} of its answered requests "
        f"were within {stated_objectives(objectives)}."
    )
    if not row.has("skipped"):
        return replace(decision, evidence=[sentence, *decision.evidence])
    brief = Brief(f"{decision.brief.sentence} {sentence}", Origin.MEASURED)
    return replace(decision, brief=brief, answer=f"{decision.answer} {sentence}")
