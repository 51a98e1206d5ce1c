"""A hash of what a script does: its syntax tree and those of the inferlab modules that it imports."""

import ast
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypedDict, cast

from inferlab.records.cache import remembered
from inferlab.records.files import sha256

PACKAGE = Path(__file__).parents[1]
_METHOD = sha256(__file__)


class Summary(TypedDict):
    hash: str
    imports: list[str]
    """The package's names, in full."""


def summarize_source(path: str | Path) -> Summary:
    """Without comments, docstrings or layout. Parsing the whole package takes seconds, so the cache keeps these."""
    source = Path(path).read_bytes()
    key = [hashlib.sha256(source).hexdigest(), _METHOD]
    return cast(Summary, remembered("sources", key, lambda: _summarize(source)))


def _summarize(source: bytes) -> Summary:
    tree = ast.parse(source)
    imports = set[str]()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            imports.update(f"{node.module}.{alias.name}" for alias in node.names)
    return Summary(
        hash=hashlib.sha256(repr(_essence(tree)).encode()).hexdigest(),
        imports=sorted(name for name in imports if name.split(".")[0] == PACKAGE.name),
    )


def _essence(node: object) -> object:
    # Unlike ast.dump, this leaves out empty fields, which come and go between Python versions.
    if isinstance(node, ast.Constant):
        return repr(node.value)
    if isinstance(node, ast.AST):
        fields = ((name, _essence(value)) for name, value in ast.iter_fields(node))
        return type(node).__name__, [(name, value) for name, value in fields if value not in (None, [])]
    if isinstance(node, list):
        return [_essence(item) for item in node if not _is_docstring(item)]
    return node


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _file_of(module: str, package: Path) -> str | None:
    # pathlib would add a tenth to a run with no work.
    base = os.path.join(package.parent, *module.split("."))
    return next(filter(os.path.isfile, (f"{base}.py", f"{base}/__init__.py")), None)


def code_fingerprint(
    script: Path, summarize: Callable[[str], Summary] = summarize_source, package: Path = PACKAGE
) -> str:
    own = summarize(str(script))
    hashes, pending, seen = {"": own["hash"]}, list(own["imports"]), {""}
    while pending:
        if (name := pending.pop()) in seen:
            continue
        seen.add(name)
        pending.append(name.rpartition(".")[0])  # importing a.b.c runs a.b and a too
        if file := _file_of(name, package):
            summary = summarize(file)
            hashes[name] = summary["hash"]
            pending += summary["imports"]
    return hashlib.sha256(repr(sorted(hashes.items())).encode()).hexdigest()
