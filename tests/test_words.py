"""What users read is in the words that an inference engineer would search for."""

import ast
import re
from collections import defaultdict

import typer

from inferlab.cli import app
from inferlab.workflow_root import WORKFLOW_ROOT

BETTER = {
    r"(?<!kernel )(?<!operator )timings": "latency model, or kernel timings",
    r"gates?": "validation",
    r"cells?": "simulation run",
    r"products": "GEMMs",
    r"readouts?": "multiple-choice test",
    r"dealt in turn": "round-robin",
    r"held against": "compared with",
    r"in view": "used in development",
    r"prices? (a|any|each|the) (whole )?step|steps? (is|are) priced": "predict step times",
    r"for want of": "because there is no",
    r"gives? way": "saturates",
    r"stretch(es)?": "time window",
}
SPANS = r"`[^`]*`|\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}|\]\([^)]*\)"  # code, a template's tags and a link's target
NAMES = r"\S*[\w}][_./=][\w{%]\S*|--\S+"  # a path, a key or a flag
CODE = re.compile(f"{SPANS}|{NAMES}", re.DOTALL)


def private_words(text):
    prose = " ".join(CODE.sub("CODE", text).split())
    return [
        f"'{found[0]}' (write: {better}) in '{prose[max(0, found.start() - 30) : found.end() + 30]}'"
        for pattern, better in BETTER.items()
        for found in re.finditer(rf"\b({pattern})\b", prose, re.IGNORECASE)
    ]


def is_code(text):
    """A list of names, a query of a DataFrame or a type."""
    return ("_" in text and re.fullmatch(r"[a-z0-9_ ]+", text)) or re.search(r" == | \| None$", text)


def sentences_of(source):
    """Its texts of several words. Of its docstrings, users see only those of tasks."""
    tree, unseen = ast.parse(source), set()
    for node in ast.walk(tree):  # parents come first
        if isinstance(node, ast.FunctionDef) and node.returns and ast.unparse(node.returns) == "Task":
            yield "" if node.name.startswith("_") else ast.get_docstring(node) or ""
        if isinstance(node, ast.Expr) or (isinstance(node, ast.Attribute) and node.attr == "split"):
            unseen.add(node.value)
        text = ""
        if isinstance(node, ast.JoinedStr):
            unseen.update(node.values)
            text = "".join(part.value if isinstance(part, ast.Constant) else "{}" for part in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in unseen:
            text = node.value
        if " " in text.strip() and not is_code(text):
            yield text


def help_of(command):
    yield command.help or ""
    yield from (getattr(parameter, "help", None) or "" for parameter in command.params)
    for own in getattr(command, "commands", {}).values():
        yield from help_of(own)


def texts():
    for path in [*WORKFLOW_ROOT.glob("workflow/**/*.py"), *WORKFLOW_ROOT.glob("scripts/*.py")]:
        yield from ((path, text) for text in sentences_of(path.read_text(encoding="utf-8")))
    for path in WORKFLOW_ROOT.glob("workflow/rules/*.smk"):
        yield from (
            (path, text) for text in re.findall(r'^rule \w+:\s+"""(.*?)"""', path.read_text(), re.M | re.S)
        )
    for path in [WORKFLOW_ROOT / "config/README.md", *WORKFLOW_ROOT.glob("workflow/**/*.md.j2")]:
        yield path, path.read_text(encoding="utf-8")
    yield from ((WORKFLOW_ROOT / "--help", text) for text in help_of(typer.main.get_command(app)))


def test_users_see_no_private_word():
    offenders = defaultdict(list)
    for path, text in texts():
        offenders[path.relative_to(WORKFLOW_ROOT)] += private_words(text)
    listed = [f"{path}: {each}" for path, found in sorted(offenders.items()) for each in found]
    assert not listed, "\n" + "\n".join(listed)


def test_a_word_is_found_in_a_message_and_not_in_code():
    source = '''
"""The gate."""
names = "cells gate".split(), "gate", "gate gate_parts"
kept = f"Set `timings`, replay.cells or timings.{name}, or use kernel timings."
refusal = f"The cell {name} fails the gate."
'''
    found = [each.split("'")[1] for text in sentences_of(source) for each in private_words(text)]
    assert sorted(found) == ["cell", "gate"]
