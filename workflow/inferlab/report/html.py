"""report.md as one page that needs no other file, no network and no script."""

import base64
from itertools import pairwise
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt

from inferlab.report.ledger import Ledger


def render_html(markdown: str, ledger: Ledger) -> str:
    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    tokens, titles = parser.parse(markdown), list[str]()
    for token, following in pairwise(tokens):
        if (token.type, token.tag) == ("heading_open", "h2"):
            titles.append(following.content)
            token.attrs["id"] = f"part-{len(titles)}"
        for child in token.children or []:
            if child.type == "link_open":
                child.attrs["href"] = f"#{child.attrs['title']}"
            elif child.type == "image":
                figure = Path(ledger.results, str(child.attrs["src"])).read_bytes()
                child.attrs["src"] = f"data:image/png;base64,{base64.b64encode(figure).decode()}"
    environment = Environment(
        loader=PackageLoader("inferlab.report"), undefined=StrictUndefined, autoescape=True
    )
    return environment.get_template("report.html.j2").render(
        body=parser.renderer.render(tokens, parser.options, {}), titles=titles, numbers=ledger.entries()
    )
