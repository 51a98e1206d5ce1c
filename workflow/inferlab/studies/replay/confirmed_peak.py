"""What real loads on a live server say of a search's peak."""

from dataclasses import replace

from inferlab.report.decision import Brief, Decision, Grave, Origin
from inferlab.report.ledger import Cited, Source
from inferlab.report.text import stated_objectives

NOTABLE_PEAK_ERROR_PCT = 15


def _unconfirmed(estimate: Decision, peak: Cited, stated: str) -> Decision:
    weakness = Grave("The peak is not confirmed on the server", f": {peak.quote('unconfirmed')}.")
    found, brief = "", estimate.brief
    if peak.has("missed_at_per_s"):
        found = f"The server missed {stated} in a real load of {peak.number('missed_at_per_s')}."
    elif peak.has("at_least_per_s"):
        found = f"Real loads show that the server carries at least {peak.number('at_least_per_s')} within {stated}."
    if found:
        brief = brief._replace(doubt=found) if peak.has("predicted_per_s") else Brief(found, Origin.MEASURED)
    return replace(
        estimate,
        brief=brief,
        answer=f"{estimate.answer} **{found}**" if found else estimate.answer,
        weaknesses=[weakness, *estimate.weaknesses],
    )


def _evidence(peak: Cited) -> list[str]:
    sentences = [
        f"The server sustained a real load of {peak.number('met_at_per_s')}, and not the same requests at "
        f"{peak.number('missed_above_per_s')}. The interval is {peak.quote('interval')}; it does not hold a "
        "later change in the server's speed."
    ]
    if peak["confirmed_per_s"] < peak["met_at_per_s"]:
        sentences.append(
            "The confirmed peak is below that load's rate, since replays show that lasting traffic fails sooner."
        )
    return sentences


def _confirmed(estimate: Decision, peak: Cited, stated: str, best: Cited) -> Decision:
    confirmed = peak.estimate("confirmed", "_per_s")
    sentence = f"The server carries up to {confirmed} within {stated}, as real loads confirm"
    answer = f"On the server, **real loads confirm {confirmed}**"
    if not peak.has("predicted_per_s"):
        why = Grave("Only this peak was measured, and nothing is predicted", f": {best.quote('skipped')}.")
        brief = Brief(f"{sentence}.", Origin.MEASURED)
        return replace(estimate, brief=brief, answer=f"{answer}.", evidence=_evidence(peak), weaknesses=[why])
    predicted, weaknesses = peak.number("predicted_per_s"), list(estimate.weaknesses)
    if abs(peak["error_pct"]) > NOTABLE_PEAK_ERROR_PCT:
        weaknesses.insert(
            0, Grave(f"The prediction is off by {peak.number('error_pct')}", ", so go by the confirmed peak.")
        )
    return replace(
        estimate,
        brief=Brief(f"{sentence}; {predicted} was predicted.", Origin.BOTH),
        answer=f"{answer}, where {predicted} was predicted. By the latency model alone: {estimate.answer}",
        evidence=[*_evidence(peak), *estimate.evidence],
        weaknesses=weaknesses,
    )


def with_real_loads(estimate: Decision, rows: list[Cited], probes: Source) -> Decision:
    """`rows` has the search's configurations, the best first."""
    best, ledger = rows[0], probes.ledger
    if not ledger.has(table := f"replay/capacity/{best['search']}/peak"):
        return estimate
    peak = ledger.source(table, unrounded=["confirmed_per_s"]).row()
    stated = stated_objectives(probes.stamp["spec"]["configurations"]["objectives"])
    if peak.has("unconfirmed"):
        return _unconfirmed(estimate, peak, stated)
    return _confirmed(estimate, peak, stated, best)
