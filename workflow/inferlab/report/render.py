"""Assembling the sections into the report's pages and figures."""

import re
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from inferlab.records.stamp import canonical_json
from inferlab.report.decision import Decision, Grave
from inferlab.report.first_page import first_page, lead_figure
from inferlab.report.ledger import Ledger
from inferlab.report.provenance import provenance_caveats, with_provenance
from inferlab.report.section import Section
from inferlab.report.text import code, markdown_table, plain_text, short_path, table_cell

FIGURES = "report/figures"
NOT_SHOWN = ("identity", "tables")  # of a device, which is listed once whatever these are


class Part(NamedTuple):
    """Its texts are Markdown."""

    name: str
    title: str
    summary: str
    details_title: str
    details: str


class Report(NamedTuple):
    first_page: str
    parts: list[Part]

    def markdown(self) -> str:
        return "\n".join([self.first_page, *(part.summary + part.details for part in self.parts)])


def save_figures(sections: Iterable[Section], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        for exhibit in (exhibit for section in sections for exhibit in section.exhibits):
            if exhibit.figure is not None:
                exhibit.figure.savefig(folder / f"{exhibit.figure_name}.png", dpi=110)


def _macros() -> Any:
    environment = Environment(
        loader=PackageLoader("inferlab.report"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"code": code, "cell": table_cell, "short_path": short_path}
    environment.globals["table"] = markdown_table
    return environment.get_template("report.md.j2").module


def _without_repeats(decision: Decision, said: set[str]) -> Decision:
    """A grave weakness is explained once, and named each time."""
    weaknesses = []
    for weakness in decision.weaknesses:
        text = plain_text(str(weakness))
        if isinstance(weakness, Grave) and text in said:
            weakness = weakness._replace(rest=" (see above).")
        weaknesses.append(weakness)
        said.add(text)
    return replace(decision, weaknesses=weaknesses)


def _day_of(ledger: Ledger) -> date:
    """That of the newest table, in UTC, so that the same tables give the same page."""
    made = (datetime.fromisoformat(ledger.stamp(name)["created"]) for name in ledger.names())
    return max(made, default=datetime.now(UTC)).date()


def _provenance(macros: Any, ledger: Ledger) -> Part:
    stamps = {f"{name}.parquet": ledger.stamp(name) for name in ledger.names()}
    devices = {
        canonical_json({name: value for name, value in each.items() if name not in NOT_SHOWN}): each
        for stamp in stamps.values()
        for each in stamp["measured_on"]
        if each["device"] != "imported"
    }
    models = {name: revision for stamp in stamps.values() for name, revision in stamp["models"].items()}
    summary = macros.origins(devices.values(), stamps, provenance_caveats(ledger))
    return Part(
        "provenance",
        "Provenance",
        summary,
        "Every table, with its rule and inputs",
        macros.tables(models, stamps),
    )


def assemble(sections: Mapping[str, Section], ledger: Ledger) -> Report:
    """By study."""
    sections = {
        study: replace(section, decisions=[with_provenance(each, ledger) for each in section.decisions])
        for study, section in sections.items()
    }
    macros, said, parts = _macros(), set[str](), []
    on_first_page = lead_figure(sections)
    for study, section in sections.items():
        is_leading = any(each is on_first_page for each in section.exhibits)
        lead = on_first_page if is_leading else section.figure()
        decisions = [_without_repeats(each, said) for each in section.decisions]
        summary = macros.summary(section, decisions, None if is_leading else lead)
        details = macros.details(section, [each for each in section.exhibits if each is not lead], lead)
        parts.append(Part(study, section.title, summary, "Method and full tables", details))
    page = first_page(sections, _day_of(ledger), macros.figure)
    return Report(page, [*parts, _provenance(macros, ledger)])


def with_links(markdown: str, ledger: Ledger, numbers: str) -> str:
    """Followed by the target of each number that it cites."""
    links = [f'[{label}]: {numbers} "{number["id"]}"' for label, number in ledger.entries(markdown)]
    return "\n".join([markdown.rstrip(), "", *links]).rstrip() + "\n"


def main_page(report: Report, ledger: Ledger) -> str:
    texts = [report.first_page]
    for part in report.parts:
        texts += [
            f"## {part.title}",
            part.summary.strip(),
            f"[{part.details_title}](report/pages/{part.name}.md)",
        ]
    return with_links("\n\n".join(filter(None, texts)), ledger, "report/numbers.parquet")


def linked_page(part: Part, ledger: Ledger) -> str:
    details = re.sub(rf"(?m)^(!\[\w+\])\({FIGURES}/", r"\1(../figures/", part.details.strip())
    heading = f"# {part.title}: {part.details_title.lower()}\n\n[Back to the report](../../report.md)"
    return with_links(f"{heading}\n\n{details}", ledger, "../numbers.parquet")
