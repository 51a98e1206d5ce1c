"""What real loads on a live server say of a search's peak."""

from dataclasses import replace

from inferlab.report.decision import Brief, Decision, Origin
from inferlab.report.ledger import Cited, Source
from inferlab.report.text import stated_objectives

NOTABLE_PEAK_ERROR_PCT = 15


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


def with_real_loads(estimate: Decision, rows: list[Cited], probes: Source) -> Decision:
    """`rows` has the search's configurations, the best first."""
    best, ledger = rows[0], probes.ledger
    if not best["sustained"] or not ledger.has(table := f"replay/capacity/{best['search']}/peak"):
        return estimate
    answer, evidence, weaknesses = _on_the_server(peak := ledger.source(table).row())
    brief = estimate.brief
    if not peak.has("unconfirmed"):
        stated = stated_objectives(probes.stamp["spec"]["configurations"]["objectives"])
        sentence = (
            f"The server carries up to {peak.number('confirmed_per_s')} within {stated}, where "
            f"{best.estimate('rate', '_per_s')} was predicted."
        )
        brief = Brief(sentence, Origin.BOTH, "The real loads that confirm it were short.")
    elif peak.has("missed_at_per_s"):
        brief = brief._replace(doubt=f"The server missed them at {peak.number('missed_at_per_s')}.")
    return replace(
        estimate,
        brief=brief,
        answer=estimate.answer + answer,
        evidence=[*estimate.evidence, *evidence],
        weaknesses=[*weaknesses, *estimate.weaknesses],
    )
