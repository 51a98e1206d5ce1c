"""The report's tables of the real loads that were sent to a live server."""

from inferlab.report.ledger import ABSENT, Cited, Ledger, Source
from inferlab.report.metric import Metric
from inferlab.report.section import Column, Section

METRICS = [Metric("replay/capacity/*/peak", ("search",), "confirmed", "_per_s", may_be_absent=True)]


def _add_peak(result: Section, peak: Cited, loads: Source) -> None:
    result.add_check(
        f"Peak rate of {peak.name('search')}", peak, "predicted_per_s", "confirmed_per_s", "error_pct"
    )
    columns: dict[str, Column] = {
        "Rate": "rate_per_s",
        "Requests": "requests",
        "Failed": "failed",
        "Duration": "duration_s",
        "Sustained": lambda row: row.yes_no("sustained"),
        "Its queue grew": lambda row: (
            "yes" if row["queue_grew"] is True else "no" if row.has("queue_grew") else ABSENT
        ),
        "Within the limits": "attainment_pct",
        "Predicted share": "predicted_attainment_pct",
        "Mean TTFT": "ttft_s",
        "Predicted TTFT": "predicted_ttft_s",
        "Mean TPOT": "tpot_s",
        "Predicted TPOT": "predicted_tpot_s",
    }
    rows = sorted(loads, key=lambda row: row["rate_per_s"])
    caption = (
        f"The real loads around the peak of {peak.name('search')}. One that had failed was stopped early."
    )
    result.add_table(caption, rows, columns)


def add_real_loads(result: Section, ledger: Ledger) -> None:
    for name in ledger.names():
        if ledger.stamp(name)["rule"] == "judge_peak" and name.endswith("/peak"):
            _add_peak(
                result,
                ledger.source(name, unrounded=["confirmed_per_s"]).row(),
                ledger.source(f"{name}_loads", "position"),
            )
