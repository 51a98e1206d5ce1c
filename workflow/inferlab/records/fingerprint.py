"""A hash of what a script does: its syntax tree and those of the inferlab modules that it imports.

A module of declarations serves measurements and analyses alike, so only those of its names count that the
script uses. Any other module counts whole.
"""

import ast
import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TypedDict

PACKAGE = Path(__file__).parents[1]
DECLARATIONS = ("settings.py", "tables.py")
# These store what was measured, or choose which points to measure. None changes what a point gives.
DECIDES_NO_MEASUREMENT = re.compile(
    r"inferlab\.(records|errors|predictors|studies\.\w+\.(analyze\w*|loops|race))(\.|$)"
)
ALWAYS = ""


class Piece(TypedDict):
    hash: str
    imports: list[str]
    """The package's names, in full."""
    mentions: list[str]
    """The other pieces of its file that it uses."""


Summary = dict[str, Piece]
"""By the name that a piece defines. The piece `ALWAYS` counts whatever is imported."""


def summarize_source(path: str | Path) -> Summary:
    """A file's pieces, without comments, docstrings or layout."""
    statements: dict[str, list[ast.stmt]] = {ALWAYS: []}
    for statement in ast.parse(Path(path).read_bytes()).body:
        parts = _definitions(statement) if str(path).endswith(DECLARATIONS) else {ALWAYS: statement}
        for name, part in parts.items():
            statements.setdefault(name, []).append(part)
    return {name: _piece(body, set(statements)) for name, body in statements.items()}


def _definitions(statement: ast.stmt) -> dict[str, ast.stmt]:
    match statement:
        case ast.ClassDef(name=name) | ast.FunctionDef(name=name) | ast.AnnAssign(target=ast.Name(id=name)):
            return {name: statement}
        case ast.Assign(targets=[ast.Name(id=name)]):
            return {name: statement}
        case ast.Assign(targets=[ast.Tuple(elts=targets)]) if all(type(each) is ast.Name for each in targets):
            return {ast.unparse(target): statement for target in targets}
        case ast.ImportFrom(module=module, names=aliases):
            return {alias.asname or alias.name: ast.ImportFrom(module, [alias], 0) for alias in aliases}
        case ast.Import(names=[alias]):
            return {alias.asname or alias.name.partition(".")[0]: statement}
    return {ALWAYS: statement}


def _piece(body: list[ast.stmt], defined: set[str]) -> Piece:
    imports, mentions = set[str](), set[str]()
    for node in ast.walk(ast.Module(body, [])):
        if isinstance(node, ast.Import):
            imports.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            imports.update(f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Name) and node.id in defined:
            mentions.add(node.id)
    return Piece(
        hash=hashlib.sha256(repr(_essence(body)).encode()).hexdigest(),
        imports=sorted(name for name in imports if name.split(".")[0] == PACKAGE.name),
        mentions=sorted(mentions),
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


def used_pieces(
    script: Path,
    summarize: Callable[[str], Summary] = summarize_source,
    package: Path = PACKAGE,
    measures: bool = False,
) -> dict[tuple[str, str], str]:
    """The hash of each piece that the script reaches, by module and name."""
    own = summarize(str(script))[ALWAYS]
    hashes = {("", ALWAYS): own["hash"]}
    pending, seen = list(own["imports"]), set[str]()
    while pending:
        name = pending.pop()
        if name in seen or (measures and DECIDES_NO_MEASUREMENT.match(name)):
            continue
        seen.add(name)
        module, _, member = name.rpartition(".")
        if member and (file := _file_of(name, package)):  # a whole module
            pending += [f"{name}.{each}" for each in summarize(file)]
        elif module and (file := _file_of(module, package)):
            if piece := summarize(file).get(member):
                hashes[module, member] = piece["hash"]
                pending += piece["imports"]
                pending += [f"{module}.{each}" for each in piece["mentions"]]
            # Importing a.b.c runs a.b and a too.
            pending += [f"{module}.{ALWAYS}", f"{module.rpartition('.')[0]}.{ALWAYS}"]
    return hashes


def code_fingerprint(
    script: Path,
    summarize: Callable[[str], Summary] = summarize_source,
    package: Path = PACKAGE,
    measures: bool = False,
) -> str:
    """For a script that `measures`, only the code that decides the measurement counts."""
    hashes = used_pieces(script, summarize, package, measures)
    return hashlib.sha256(repr(sorted(hashes.items())).encode()).hexdigest()
