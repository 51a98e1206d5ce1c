"""The manual's pages lead somewhere."""

import re
from functools import cache
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from inferlab.workflow_root import WORKFLOW_ROOT

PAGES = ["README.md", "CHANGELOG.md", "config/README.md"] + [
    f"docs/{page.name}" for page in sorted(WORKFLOW_ROOT.glob("docs/*.md"))
]


@cache
def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def links_of(page):
    inline = [child for token in tokens_of(page) for child in token.children or []]
    return [
        each.attrs.get("href") or each.attrs["src"] for each in inline if each.type in ("link_open", "image")
    ]


def anchors_of(page):
    """As GitHub names them: a repeated heading gets a number."""
    tokens, anchors = tokens_of(page), []
    for opening, heading in pairwise(tokens):
        if opening.type == "heading_open":
            text = "".join(child.content for child in heading.children)
            anchors.append(re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-"))
    return {name + (f"-{n}" if (n := anchors[:at].count(name)) else "") for at, name in enumerate(anchors)}


def broken_links(page):
    broken = []
    for link in links_of(page):
        url = urlsplit(link)
        target = page.parent / unquote(url.path) if url.path else page
        if not url.scheme and (
            not target.exists() or (url.fragment and url.fragment not in anchors_of(target))
        ):
            broken.append(link)
    return broken


@pytest.mark.parametrize("page", PAGES)
def test_every_relative_link_and_anchor_resolves(page):
    assert broken_links(WORKFLOW_ROOT / page) == []


def test_a_missing_file_and_a_missing_heading_are_found(tmp_path):
    page = tmp_path / "a.md"
    page.write_text(
        "# The `run`'s end\n# Twice\n# Twice\n```\n# comment\n```\n"
        "[a](#the-runs-end) [b](a.md#twice-1) [c](#comment) ![d](b.png) [e](https://example.com/#x)"
    )
    assert broken_links(page) == ["#comment", "b.png"]


def test_the_readme_lists_every_page():
    linked = set(links_of(WORKFLOW_ROOT / "README.md"))
    assert [page for page in PAGES[1:] if page not in linked] == []
