"""A user's table, however it was saved, as rows that know their line in the file."""

import csv
import io
import json
import re
from collections.abc import Collection, Generator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from inferlab.errors import InputError
from inferlab.formats.cells import Rows
from inferlab.formats.documents import MAX_BYTES, read_document, read_text, require_size
from inferlab.records.tables import read_table

MAX_TITLE_ROWS = 20
DELIMITERS = ",;\t|"
RUN_TOGETHER = {"context_tokens": "contexttokens", "generated_tokens": "generatedtokens"}  # as Azure has them

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
_AS_JSON = json.JSONEncoder(ensure_ascii=False, skipkeys=True, default=str).encode

Layouts = Sequence[Collection[str]]


def column_name(header: object) -> str:
    name = re.sub(r"[\s-]+", "_", str(header).strip().lower())
    return RUN_TOGETHER.get(name, name)


def read_rows(path: str | Path, layouts: Layouts) -> Rows:
    """The file's rows. It must have all the columns of at least one of the layouts."""
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix in (".csv", ".tsv", ".txt"):
        rows = _read_delimited(path, layouts)
    elif suffix in (".jsonl", ".ndjson"):
        rows = _from_objects(path, dict(json_lines(path)), "line")
    elif suffix in (".json", ".yaml", ".yml"):
        document = read_document(path)
        if not isinstance(document, list | None):
            raise InputError(f"{path} must hold a list, with an object for each row.")
        rows = _from_objects(path, dict(enumerate(document or [], 1)), "row")
    elif suffix == ".parquet":
        rows = _read_parquet(path)
    else:
        raise InputError(
            f"{path} has an unknown format. Its name must end in .csv, .tsv, .json, .jsonl, .yaml or .parquet."
        )
    if not len(rows):
        raise InputError(f"{path} has no rows.")
    if not any(rows.has(*layout) for layout in layouts):
        raise _missing_columns(path, layouts, list(rows.frame.columns))
    return rows


def _missing_columns(path: Path, layouts: Layouts, found: Sequence[str]) -> InputError:
    closest = max(layouts, key=lambda layout: len(set(layout) & set(found)))
    missing = ", ".join(name for name in closest if name not in found)
    return InputError(f"{path} lacks the column {missing}. It has: {', '.join(found)[:600]}.")


def _names(path: Path, headers: Collection[object], where: str) -> list[str]:
    names = [column_name(header) for header in headers]
    if len(set(names)) < len(names) and (twice := [name for name in names if name and names.count(name) > 1]):
        raise InputError(f"{path}, {where}: {twice[0]} appears twice.")
    return names


def _read_parquet(path: Path) -> Rows:
    require_size(path, MAX_BYTES)
    try:
        frame = read_table(path)
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is not a readable Parquet file: {error}") from error
    frame.columns = _names(path, frame.columns, "header")
    frame.index = range(1, len(frame) + 1)
    return Rows(path, frame, "row")


def json_lines(path: Path) -> Generator[tuple[int, Any], None, None]:
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            try:
                yield number, json.loads(line)
            except (ValueError, RecursionError) as error:
                raise InputError(f"{path}, line {number}: not valid JSON ({error}).") from error


def _from_objects(path: Path, objects: Mapping[int, Any], unit: str) -> Rows:
    named: dict[tuple[object, ...], list[str]] = {}
    rows = []
    for number, fields in objects.items():
        if not isinstance(fields, dict):
            raise InputError(f"{path}, {unit} {number}: expected an object with named fields.")
        if _LONE_SURROGATE.search(_AS_JSON(list(fields.values()))):
            raise InputError(f"{path}, {unit} {number}: an escape is half of a surrogate pair.")
        if (keys := tuple(fields)) not in named:
            named[keys] = _names(path, keys, f"{unit} {number}")
        rows.append(dict(zip(named[keys], fields.values(), strict=True)))
    return Rows(path, pd.DataFrame(rows, index=list(objects), dtype=object), unit)


def _read_delimited(path: Path, layouts: Layouts) -> Rows:
    text = read_text(path)
    if not text.strip():
        raise InputError(f"{path} has no rows.")
    csv.field_size_limit(MAX_BYTES)
    delimiter, header_line, headers = _find_header(path, text, layouts)
    names = _names(path, headers, f"line {header_line}")
    width = max(index for index, name in enumerate(names) if name) + 1
    stream = io.StringIO(text)
    for _ in range(header_line):
        stream.readline()
    reader = csv.reader(stream, delimiter=delimiter, strict=True, skipinitialspace=delimiter != "\t")
    rows, line = {}, header_line + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells[width:]):
                raise InputError(
                    f"{path}, line {line}: {len(cells)} fields under {width} headers. "
                    f"Put quotes around any value that contains {delimiter!r}."
                )
            if any(cell.strip() for cell in cells) and cells != headers:  # joined files repeat the header
                rows[line] = cells[:width] + [""] * (width - len(cells))
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: a quote is misplaced or never closed ({error}).") from error
    frame = pd.DataFrame(list(rows.values()), index=list(rows), columns=names[:width], dtype=object)
    return Rows(path, frame.loc[:, frame.columns != ""], "line", delimiter)


def _find_header(path: Path, text: str, layouts: Layouts) -> tuple[str, int, list[str]]:
    """The first line that, split by some delimiter, names a layout's columns."""
    wanted = {name for layout in layouts for name in layout}
    lines = ((number, line) for number, line in enumerate(io.StringIO(text), 1) if line.strip())
    candidates = []
    for number, line in islice(lines, MAX_TITLE_ROWS):
        for delimiter in sorted(DELIMITERS, key=line.count, reverse=True):
            headers = next(csv.reader([line], delimiter=delimiter, skipinitialspace=delimiter != "\t"))
            names = [column_name(header) for header in headers]
            if any(set(layout) <= set(names) for layout in layouts):
                return delimiter, number, headers
            candidates.append(names)
    raise _missing_columns(path, layouts, max(candidates, key=lambda names: len(wanted & set(names))))
