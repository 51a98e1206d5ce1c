"""The report as one page that needs no other file, no network and no script."""

import base64
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup

from inferlab.report.ledger import Ledger
from inferlab.report.render import Report, with_links


def _html(markdown: str, ledger: Ledger) -> Markup:
    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    tokens = parser.parse(with_links(markdown, ledger, "#"))
    for child in (child for token in tokens for child in token.children or []):
        if child.type == "link_open":
            child.attrs["href"] = f"#{child.attrs['title']}"
        elif child.type == "image":
            figure = Path(ledger.results, str(child.attrs["src"])).read_bytes()
            child.attrs["src"] = f"data:image/png;base64,{base64.b64encode(figure).decode()}"
    return Markup(parser.renderer.render(tokens, parser.options, {}))


def render_html(report: Report, ledger: Ledger) -> str:
    environment = Environment(
        loader=PackageLoader("inferlab.report"), undefined=StrictUndefined, autoescape=True
    )
    environment.filters["html"] = lambda markdown: _html(markdown, ledger)
    return environment.get_template("report.html.j2").render(
        report=report, numbers=ledger.entries(report.markdown())
    )
