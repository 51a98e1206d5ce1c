"""What a trace's own latencies show. That holds whether or not a latency model can replay them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from inferlab.report.decision import Brief, Decision, Origin
from inferlab.report.ledger import Cited
from inferlab.report.text import stated_objectives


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
