"""Assembling the sections into report.md and its figures."""

import warnings
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from inferlab.records.stamp import Stamp, canonical_json, read_stamp
from inferlab.report.ledger import Ledger
from inferlab.report.section import Section
from inferlab.report.text import code, table_cell
from inferlab.settings import WORKFLOW_ROOT


def save_figures(sections: Sequence[Section], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        for exhibit in (exhibit for section in sections for exhibit in section.exhibits):
            if exhibit.figure is not None:
                exhibit.figure.savefig(folder / f"{exhibit.figure_name}.png", dpi=110)


def _provenance_caveats(stamps: Sequence[Stamp]) -> list[str]:
    measured = [stamp for stamp in stamps if stamp["measured_on"]]
    devices = {
        canonical_json(device) for stamp in measured for device in stamp["measured_on"] if "dtype" in device
    }
    caveats = ["The tables were measured on more than one device or set-up."] if len(devices) > 1 else []
    if len({canonical_json(stamp["machine"]) for stamp in measured if "runtime" in stamp["spec"]}) > 1:
        caveats.append("The tables were measured on more than one kind of machine, which their stamps name.")
    if len({canonical_json(stamp["packages"]) for stamp in stamps}) > 1:
        caveats.append(
            "The tables were made with different versions of the packages, which their stamps list."
        )
    return caveats


def _short_path(path: str) -> str:
    return path.removeprefix("results/").removeprefix(f"{WORKFLOW_ROOT}/")


def render_markdown(sections: Sequence[Section], ledger: Ledger) -> str:
    environment = Environment(
        loader=PackageLoader("inferlab.report"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"code": code, "cell": table_cell, "short_path": _short_path}
    stamps = {
        table.relative_to(ledger.results): stamp for table in ledger.tables if (stamp := read_stamp(table))
    }
    devices = {canonical_json(each): each for stamp in stamps.values() for each in stamp["measured_on"]}
    return environment.get_template("report.md.j2").render(
        sections=sections,
        decisions=[decision for section in sections for decision in section.decisions],
        checks=[check for section in sections for check in section.checks],
        stamps=stamps,
        devices=devices.values(),
        models={name: revision for stamp in stamps.values() for name, revision in stamp["models"].items()},
        caveats=_provenance_caveats(list(stamps.values())),
        numbers=ledger.entries(),
    )
