"""A latency model's validation, on the first page."""

import re

from inferlab.report.decision import Brief, Origin
from inferlab.report.ledger import Cited

_NAMES_A_SETTING = re.compile(r"_|\bstates? ")


def validation_brief(fit: Cited, fitted_to: str, origin: Origin) -> Brief:
    model = f"The latency model {fit.name('timings')}, fitted to {fitted_to},"
    if fit["passed"]:
        sentence, verdict = f"{model} passed validation", "You can plan with this latency model"
    else:
        sentence, verdict = f"{model} failed validation", "Do not plan with this latency model"
    if _NAMES_A_SETTING.search(fit["reason"]):
        return Brief(
            f"{sentence}. The report's section on it says why, and what to change.", origin, verdict=verdict
        )
    return Brief(f"{sentence}: {fit.quote('reason')}.", origin, verdict=verdict)
