"""Whether the structured predictor may be trusted on a table of timings."""

import pandas as pd

from inferlab.records.tables import Row, records


def gate(scores: pd.DataFrame, audits: pd.DataFrame, limit_pct: float) -> list[Row]:
    judged = scores[scores["candidate"] == "structured_single"].merge(
        audits, on=["timings", "tp"], suffixes=("", "_audit")
    )
    verdicts = []
    for row in records(judged):
        error = row["heldout_context_mape_pct"]
        failures = [row["reason_audit"]] if row["possible"] is False else []
        if pd.notna(row["reason"]):
            failures.append(row["reason"])
        elif not error <= limit_pct:
            failures.append(
                f"the error on held-out contexts is {error:.2f}%, above the limit of {limit_pct:g}%"
            )
        if row["monotone_and_nonnegative"] is False:
            failures.append("predictions are negative, or fall as a step grows")
        success = (
            f"the error on held-out contexts is {error:.2f}%, within {limit_pct:g}%, and the fit is monotone"
        )
        verdicts.append(
            {name: row[name] for name in ("timings", "tp", "heldout_context_mape_pct")}
            | {"passed": not failures, "reason": "; ".join(failures) or success, "limit_pct": limit_pct}
        )
    return verdicts
