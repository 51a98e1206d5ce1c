"""A hash of what a script does: its syntax tree and those of the inferlab modules that it imports."""

import ast
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parents[1]

Summary = dict[str, Any]


def summarize_source(path: str | Path) -> Summary:
    """A file's hash without comments, docstrings or layout, and the package's names that it imports."""
    tree = ast.parse(Path(path).read_bytes())
    imports: set[str] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            imports.update(f"{node.module}.{alias.name}" for alias in node.names)
    return {
        "hash": hashlib.sha256(repr(_essence(tree)).encode()).hexdigest(),
        "imports": sorted(name for name in imports if name.split(".")[0] == PACKAGE.name),
    }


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


def code_fingerprint(
    script: Path, summarize: Callable[[str], Summary] = summarize_source, package: Path = PACKAGE
) -> str:
    hashes = {"": summarize(str(script))["hash"]}
    pending = list(summarize(str(script))["imports"])
    seen = set()
    while pending:
        name = pending.pop()
        if not name or name in seen:
            continue
        seen.add(name)
        pending.append(name.rpartition(".")[0])  # importing a.b.c runs a and a.b too
        # pathlib would add a tenth to a run with no work.
        base = os.path.join(package.parent, *name.split("."))
        for file in (f"{base}/__init__.py", f"{base}.py"):
            if os.path.isfile(file):
                summary = summarize(file)
                hashes[name] = summary["hash"]
                pending += summary["imports"]
    return hashlib.sha256(repr(sorted(hashes.items())).encode()).hexdigest()
