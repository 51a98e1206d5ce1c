"""What real loads on a live server say of a search's peak."""

from dataclasses import replace

from inferlab.report.decision import Decision, Grave, Origin
from inferlab.report.ledger import Cited, Ledger

NOTABLE_PEAK_ERROR_PCT = 15


def real_loads_of(ledger: Ledger, search: str) -> Cited | None:
    table = f"replay/capacity/{search}/peak"
    return ledger.source(table, unrounded=["confirmed_per_s"]).row() if ledger.has(table) else None


def missed_column(peak: Cited) -> str | None:
    """That of the slowest real load that missed the objectives."""
    return next((name for name in ("missed_at_per_s", "missed_above_per_s") if peak.has(name)), None)


def real_load_weaknesses(peak: Cited) -> list[Grave]:
    if peak.has("unconfirmed"):
        return [Grave("The peak is not confirmed on the server", f": {peak.quote('unconfirmed')}.")]
    if not peak.has("predicted_per_s"):
        return [Grave("Only the peak was measured, and nothing else is predicted")]
    if abs(peak["error_pct"]) > NOTABLE_PEAK_ERROR_PCT:
        which = "high" if peak["error_pct"] > 0 else "low"
        gist = f"The latency model's prediction, {peak.number('predicted_per_s')}, was too {which}"
        return [Grave(gist, ", so go by the confirmed peak.")]
    return []


def _unconfirmed(estimate: Decision, peak: Cited) -> Decision:
    found, brief, missed = [], estimate.brief, missed_column(peak)
    if peak.has("at_least_per_s"):
        least = f"at least {peak.number('at_least_per_s')}"
        found.append(f"Real loads show that the server carries {least} within the SLOs.")
    if missed:
        found.append(f"The server missed the SLOs in a real load of {peak.number(missed)}.")
    if not found:
        return estimate
    shown = " ".join(found)
    if peak.has("predicted_per_s") and not (missed and peak[missed] < peak["predicted_per_s"]):
        brief = brief._replace(doubt=shown)
    else:
        bound = f"less than {peak.number(missed)}" if missed else least
        verdict = f"It carries {bound}: test it for longer"
        brief = brief._replace(sentence=shown, origin=Origin.MEASURED, verdict=verdict)
    return replace(estimate, brief=brief, answer=f"{estimate.answer} **{shown}**")


def _evidence(peak: Cited) -> list[str]:
    sentences = [
        f"The server sustained a real load of {peak.number('met_at_per_s')}, and not the same requests at "
        f"{peak.number('missed_above_per_s')}. The interval is {peak.quote('interval')}; it does not cover a "
        "later change in the server's speed."
    ]
    if peak["confirmed_per_s"] < peak["met_at_per_s"]:
        sentences.append(
            "The confirmed peak is below that load's rate, since simulations show that sustained traffic fails sooner."
        )
    return sentences


def _confirmed(estimate: Decision, peak: Cited) -> Decision:
    confirmed = peak.estimate("confirmed", "_per_s")
    sentence = f"The server carries up to {confirmed} within the SLOs, as real loads confirm"
    answer = f"On the server, **real loads confirm {confirmed}**"
    brief = estimate.brief._replace(verdict=f"It carries up to {peak.number('confirmed_per_s')}", paste="")
    if not peak.has("predicted_per_s"):
        return replace(
            estimate,
            brief=brief._replace(sentence=f"{sentence}.", origin=Origin.MEASURED),
            answer=f"{answer}. By the latency model alone: {estimate.answer}",
            evidence=_evidence(peak),
            weaknesses=[],
        )
    predicted = peak.number("predicted_per_s")
    return replace(
        estimate,
        brief=brief._replace(sentence=f"{sentence}; {predicted} was predicted.", origin=Origin.BOTH),
        answer=f"{answer}, where {predicted} was predicted. By the latency model alone: {estimate.answer}",
        evidence=[*_evidence(peak), *estimate.evidence],
    )


def with_real_loads(estimate: Decision, peak: Cited) -> Decision:
    decision = _unconfirmed(estimate, peak) if peak.has("unconfirmed") else _confirmed(estimate, peak)
    return replace(decision, weaknesses=[*real_load_weaknesses(peak), *decision.weaknesses])
