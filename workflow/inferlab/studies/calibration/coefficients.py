"""A fitted latency model's coefficients, whether they come from requests or from metrics."""

from inferlab.report.ledger import Ledger
from inferlab.report.section import Column, Section, estimate_of, name_of
from inferlab.report.text import code, escaped


def add_coefficients(result: Section, ledger: Ledger, name: str) -> None:
    columns: dict[str, Column] = {
        "Coefficient": name_of("term"),
        "For": lambda row: escaped(row["unit"]),
        "Estimate": estimate_of("cost", "_ms"),
    }
    costs = ledger.source(f"timings/{name}/costs", "term")
    result.add_table(f"The fitted coefficients of {code(name)}.", costs, columns)
