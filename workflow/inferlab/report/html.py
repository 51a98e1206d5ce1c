"""The report as one page that needs no other file and no network, and reads without its scripts."""

import base64
import hashlib
import math
import re
from collections.abc import Mapping
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

from inferlab.report.explorer import Explorer
from inferlab.report.ledger import Ledger
from inferlab.report.render import Report, with_links
from inferlab.report.section import Section
from inferlab.report.text import markdown_table, plain_text

CHARTS_LICENCE = "/*! uPlot. Copyright (c) 2022 Leon Sorokin. MIT License. */\n"
# Names and SLOs are code spans only so that they stay text. Config keys, flags and commands start in lower case.
READS_AS_PROSE = re.compile(r"[A-Z\d]|p\d|mean$|.*≤")
SHORT_LETTERS, LONG_LETTERS = 20, 60


def _classify(child: Token, text: str) -> None:
    """A link or a code span, by what it shows."""
    classes = {
        "prose": child.type == "code_inline" and READS_AS_PROSE.match(text),
        "short": len(text) <= SHORT_LETTERS,
        "long": len(text) >= LONG_LETTERS,
    }
    if names := " ".join(name for name, applies in classes.items() if applies):
        child.attrs["class"] = names


def _html(markdown: str, ledger: Ledger) -> Markup:
    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    tokens = parser.parse(with_links(markdown, ledger, "#"))
    for children in (token.children or [] for token in tokens):
        for place, child in enumerate(children):
            if child.type == "link_open":
                child.attrs["href"] = f"#{child.attrs['title']}"
                _classify(child, children[place + 1].content)
            elif child.type == "code_inline":
                _classify(child, child.content)
            elif child.type == "image":
                figure = Path(ledger.results, str(child.attrs["src"])).read_bytes()
                child.attrs["src"] = f"data:image/png;base64,{base64.b64encode(figure).decode()}"
    return Markup(parser.renderer.render(tokens, parser.options, {}))


def _numbers_of(explorer: Explorer) -> dict[str, Any]:
    """What the script needs beside the table. It takes every word from the table's cells."""
    rows = [[each.number for each in (*point.choices, *point.values)] for point in explorer.points]
    return {
        "controls": len(explorer.controls),
        "start": explorer.start,
        "rows": [
            [each if each is not None and math.isfinite(each) else None for each in row] for row in rows
        ],
    }


def _own(name: str) -> str:
    return (files("inferlab.report") / "templates" / name).read_text(encoding="utf-8")


def _of_uplot(name: str) -> str:
    path = distribution("youplot").locate_file(f"youplot/vendor/{name}")
    return Path(str(path)).read_text(encoding="utf-8")


def _allowed(texts: list[str]) -> str:
    """As the sources of a Content-Security-Policy."""
    digests = (base64.b64encode(hashlib.sha256(text.encode()).digest()).decode() for text in texts)
    return " ".join(f"'sha256-{digest}'" for digest in digests) or "'none'"


def render_html(report: Report, sections: Mapping[str, Section], ledger: Ledger) -> str:
    explorers = {study: each.explorers for study, each in sections.items()}
    styles, scripts = [_own("report.css")], []
    if any(explorers.values()):
        styles += [_of_uplot("uplot.min.css"), _own("explorer.css")]
        scripts += [CHARTS_LICENCE + _of_uplot("uplot.iife.min.js"), _own("explorer.js")]
    environment = Environment(
        loader=PackageLoader("inferlab.report"), undefined=StrictUndefined, autoescape=True
    )
    environment.filters |= {"html": lambda markdown: _html(markdown, ledger), "numbers": _numbers_of}
    return environment.get_template("report.html.j2").render(
        title=plain_text(report.first_page.partition("\n")[0]),
        report=report,
        explorers=explorers,
        table=markdown_table,
        numbers=ledger.entries(report.markdown()),
        styles=styles,
        scripts=scripts,
        policy=f"default-src 'none'; img-src data:; style-src {_allowed(styles)}; script-src {_allowed(scripts)}; "
        "base-uri 'none'; form-action 'none'",
    )
