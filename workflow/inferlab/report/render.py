"""Assembling the sections into report.md and its figures."""

import warnings
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from inferlab.records.stamp import canonical_json
from inferlab.report.ledger import Ledger
from inferlab.report.provenance import Today, provenance_caveats, with_provenance
from inferlab.report.section import Section
from inferlab.report.text import code, short_path, table_cell


def save_figures(sections: Sequence[Section], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        for exhibit in (exhibit for section in sections for exhibit in section.exhibits):
            if exhibit.figure is not None:
                exhibit.figure.savefig(folder / f"{exhibit.figure_name}.png", dpi=110)


def render_markdown(sections: Sequence[Section], ledger: Ledger, today: Today) -> str:
    environment = Environment(
        loader=PackageLoader("inferlab.report"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"code": code, "cell": table_cell, "short_path": short_path}
    stamps = {f"{name}.parquet": ledger.stamp(name) for name in ledger.names()}
    devices = {
        canonical_json({name: value for name, value in each.items() if name != "identity"}): each
        for stamp in stamps.values()
        for each in stamp["measured_on"]
        if each["device"] != "imported"
    }
    return environment.get_template("report.md.j2").render(
        sections=sections,
        decisions=[
            with_provenance(each, ledger, today) for section in sections for each in section.decisions
        ],
        checks=[check for section in sections for check in section.checks],
        stamps=stamps,
        devices=devices.values(),
        models={name: revision for stamp in stamps.values() for name, revision in stamp["models"].items()},
        caveats=provenance_caveats(ledger, today),
        numbers=ledger.entries(),
    )
