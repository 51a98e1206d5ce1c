"""The report of the tiny study, whose prompts and case hold hostile text."""

import ast
import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import pandas as pd
import pytest
from markdown_it import MarkdownIt

from inferlab.pipeline.config import Config
from inferlab.records.fingerprint import PACKAGE
from inferlab.records.stamp import read_stamp
from inferlab.report.text import plain_text
from tiny_study import REPORT

SECTIONS = sorted([*PACKAGE.glob("studies/*/*section.py"), *PACKAGE.glob("studies/*/*decision*.py")])
SECTIONS += [PACKAGE / "report/basis.py", PACKAGE / "report/first_page.py"]
DATE = r"\n\*(\d{4}-\d\d-\d\d)\*\n"
WORD_WITH_A_DIGIT = r"\w*\d(?:[\w.]*\w)?%?"
TAGS = (
    "html head meta title style body nav a h1 h2 p table thead tbody tr th td code em strong img blockquote"
)
TAGS += " main h3 ul li details summary footer"


def uncited(markdown):
    """Prose outside links, and code spans that are nothing but a number."""
    for block in MarkdownIt().enable("table").parse(markdown):
        in_link = False
        for token in block.children or []:
            in_link = token.type == "link_open" or (in_link and token.type != "link_close")
            is_number = token.type == "code_inline" and re.fullmatch(r"-?\d*[.,]\d+.{0,9}", token.content)
            if (token.type == "text" and not in_link) or is_number:
                yield token.content


def fixed_phrases():
    """Each word with a digit that the source spells out, with the word before it."""
    texts = [(PACKAGE / "report/templates/report.md.j2").read_text()]
    for path in SECTIONS:
        nodes = ast.walk(ast.parse(path.read_text()))
        texts += [
            node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)
        ]
    return texts


def bypassing(markdown):
    fixed, markdown = "\n".join(fixed_phrases()), re.sub(DATE, "", markdown, count=1)
    phrases = [
        found for text in uncited(markdown) for found in re.findall(rf"(?:\w+ )?{WORD_WITH_A_DIGIT}", text)
    ]
    return [
        each
        for each in phrases
        if not re.search("[a-z]", each) or not re.search(rf"{re.escape(each)}(?!\d)", fixed)
    ]


def test_no_result_bypasses_the_numbers_table(finished):
    report = (finished.folder / REPORT).read_text()
    assert [each for page in finished.pages().values() for each in bypassing(page)] == []
    for smuggled in ("It errs by 3.1%.", "| a |\n|---|\n| 16 |", "It takes `0.25 s`.", "Use k = 4"):
        assert bypassing(f"{report}\n\n{smuggled}")


@pytest.mark.parametrize("path", SECTIONS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_no_section_formats_a_number_itself(path):
    """This covers the branches that the tiny study does not take."""
    labels = {"timings", "tp", "cell", "case", "search"}  # in queries and file names
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.FormattedValue):
            is_legend = ast.unparse(node.value) == "value"
            assert node.format_spec is None or is_legend, ast.unparse(node)
            if isinstance(node.value, ast.Subscript) and isinstance(node.value.slice, ast.Constant):
                assert node.value.slice.value in labels, ast.unparse(node)


def test_every_cited_number_is_its_tables_cell(finished):
    report = finished.report()
    numbers = pd.read_parquet(finished.folder / "results/report/numbers.parquet").set_index("id")
    ids = dict(re.findall(r'^\[(\d+)\]: \S+ "(.+)"$', report, re.MULTILINE))
    assert sorted(ids.values()) == sorted(numbers.index)
    for shown, label in re.findall(r"\[(-?\d[^]\\]*)\]\[(\d+)\]", report):
        assert numbers.at[ids[label], "shown"] == shown
    for table, cited in numbers.groupby("table"):
        cells = pd.read_parquet(finished.folder / "results" / table)
        for each in cited.itertuples():
            assert cells.at[each.row, each.column] == (each.shown if each.unit == "text" else each.value)
            assert all(cells.at[each.row, name] == value for name, value in json.loads(each.key).items())


def test_the_first_page_names_what_was_studied_and_has_every_decision(finished):
    first, *studies = (finished.folder / REPORT).read_text().split("\n## ")
    page = plain_text(re.sub(r"(?m)^\|.*", "", first))
    assert len(page.split()) <= 450 and first.count("![") == 1 and page.count("time to first token") == 1
    assert (
        re.match(r"# .+: `target` on `.+`\n", first) and first.count("\n### ") == first.count("\n|---") == 1
    )
    assert all(named in page for named in ("draft", "prompts.csv", "synthetic traffic"))
    items = [line for line in page.splitlines() if re.match("- (?!Latency objectives|Workload:|Use:)", line)]
    assert len(items) == "".join(studies).count("\n### ") > 8
    assert all(re.search("Measured|Estimated|estimated", item) for item in items)


def test_the_first_page_is_dated_by_its_newest_table(finished):
    inputs = read_stamp(finished.folder / "results/report/numbers.parquet")["inputs"]
    newest = max(read_stamp(finished.folder / each["path"])["created"] for each in inputs)
    assert re.search(DATE, (finished.folder / REPORT).read_text())[1] == newest[:10]


def test_the_first_page_has_no_path_and_no_config_key(finished):
    first = (finished.folder / REPORT).read_text().partition("\n## ")[0]
    keys = {
        key for block in Config.model_json_schema()["$defs"].values() for key in block.get("properties", ())
    }
    words = set(re.findall(r"[\w/.]+", " ".join(re.findall("`(.+?)`", first))))
    assert {word for word in words if "/" in word or ("_" in word and keys & set(word.split(".")))} == set()


def test_every_link_leads_somewhere_and_every_figure_is_shown(finished):
    linked = set()
    for path, page in finished.pages().items():
        tokens = [
            child for token in MarkdownIt().enable("table").parse(page) for child in token.children or []
        ]
        linked |= {
            (path.parent / each.attrs[name]).resolve()
            for each in tokens
            for name in ("href", "src")
            if name in each.attrs
        }
    assert linked == {*finished.pages(), *finished.folder.glob("results/report/**/*.p*")}


def test_studies_that_are_off_leave_no_holes(study):
    study.configure(studies=["sampling"])
    study.run(REPORT)
    assert re.findall("^## (.*)", (study.folder / REPORT).read_text(), re.MULTILINE) == [
        "Sampling",
        "Provenance",
    ]
    assert [path.name for path in study.folder.glob("results/report/figures/*.png")] == ["sampling.png"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements = []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def values(self, name):
        return [attributes[name] for _, attributes in self.elements if name in attributes]


def in_chromium(path, tmp_path):
    if not (browser := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    quiet = "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
    flags = [
        "headless",
        "dump-dom",
        f"user-data-dir={tmp_path}",
        *quiet.split(),
        *["no-sandbox"] * (os.geteuid() == 0),
    ]
    command = [browser, *(f"--{flag}" for flag in flags), path.as_uri()]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout


@pytest.mark.parametrize(
    "read", [lambda path, _: path.read_text(), in_chromium], ids=["as written", "in Chromium"]
)
def test_the_page_needs_nothing_else_and_hostile_text_stays_text(finished, tmp_path, read):
    html = read(finished.folder / "results/report.html", tmp_path)
    page = Page(html)
    assert {tag for tag, _ in page.elements} <= set(TAGS.split()) and "&lt;b&gt;" in html
    assert len(page.values("src")) >= 7 and all(
        each.startswith("data:image/png") for each in page.values("src")
    )
    assert set(page.values("href")) == {f"#{each}" for each in page.values("id")}


def test_snakemakes_own_report_holds_ours(study):
    study.run(REPORT, "--report", "all.zip")
    shutil.unpack_archive(study.folder / "all.zip", study.folder / "unpacked")
    assert list(study.folder.glob("unpacked/**/speculative.png"))
