"""A user's table in parts, so that a large one need not be held whole."""

import io
import json
import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import pandas as pd
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq

from inferlab.errors import InputError
from inferlab.formats.cells import Rows
from inferlab.formats.delimited import LONGEST_ROW, delimited_rows, next_block
from inferlab.formats.documents import MAX_BYTES, format_of, open_text, read_document, require_size
from inferlab.formats.headers import Wanted, column_name, column_names

DELIMITED, JSON_LINES = (".csv", ".tsv", ".txt"), (".jsonl", ".ndjson")
PARQUET_ROWS = 2**17
UNNAMED_INDEX = "__index_level_0__"  # of pandas

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
_AS_JSON = json.JSONEncoder(ensure_ascii=False, skipkeys=True, default=str).encode


class Part(Protocol):
    def __len__(self) -> int: ...

    def rows(self, only: Sequence[str] = ()) -> Rows:
        """With `only`, the other columns may be left out where that is quicker. It need not have all of those."""
        ...


@dataclass(frozen=True)
class Parsed:
    parsed: Rows

    def __len__(self) -> int:
        return len(self.parsed)

    def rows(self, only: Sequence[str] = ()) -> Rows:
        return self.parsed


@dataclass(frozen=True)
class Objects:
    path: Path
    objects: list[Any]

    def __len__(self) -> int:
        return len(self.objects)

    def rows(self, only: Sequence[str] = ()) -> Rows:
        return _from_objects(self.path, enumerate(self.objects, 1), "row")


@dataclass(frozen=True)
class JsonLines:
    path: Path
    block: str
    first_line: int

    def __len__(self) -> int:
        return self.block.count("\n{") + self.block.startswith("{")

    def objects(self) -> Iterator[tuple[int, Any]]:
        for number, line in enumerate(io.StringIO(self.block), self.first_line):
            if line.strip():
                try:
                    yield number, json.loads(line)
                except (ValueError, RecursionError) as error:
                    raise InputError(f"{self.path}, line {number}: not valid JSON ({error}).") from error

    def rows(self, only: Sequence[str] = ()) -> Rows:
        lower = self.block.lower() if only else ""
        if (
            only
            and not any(f'"{name}"' in lower for name in only[1:])
            and (frame := self._one_column(only[0])) is not None
        ):
            return Rows(self.path, frame, "line")
        return _from_objects(self.path, self.objects(), "line")

    def _one_column(self, name: str) -> pd.DataFrame | None:
        """None unless every line holds it, and as the first one does."""
        _, first = next(self.objects(), (0, None))
        if not isinstance(first, dict) or not (keys := [key for key in first if column_name(key) == name]):
            return None
        schema = pa.schema({keys[0]: pa.string() if isinstance(first[keys[0]], str) else pa.float64()})
        try:
            values = pyarrow.json.read_json(
                pa.py_buffer(self.block.encode()),
                pyarrow.json.ReadOptions(use_threads=False, block_size=LONGEST_ROW),
                pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
            )[0]
        except pa.ArrowInvalid:
            return None
        lines = pd.RangeIndex(self.first_line, self.first_line + len(self.block.rstrip("\n").split("\n")))
        if values.null_count or len(values) != len(lines):
            return None
        return pd.DataFrame({name: values.to_pandas().set_axis(lines)})


@dataclass(frozen=True)
class Batch:
    path: Path
    batch: pa.RecordBatch
    first_row: int

    def __len__(self) -> int:
        return len(self.batch)

    def rows(self, only: Sequence[str] = ()) -> Rows:
        names = self.batch.schema.names
        batch = self.batch.select([name for name in names if name in only or not only])
        numbers = pd.RangeIndex(self.first_row, self.first_row + len(batch))
        return Rows(self.path, batch.to_pandas(ignore_metadata=True).set_axis(numbers), "row")


def _from_objects(path: Path, objects: Iterable[tuple[int, Any]], unit: str) -> Rows:
    named: dict[tuple[object, ...], list[str]] = {}
    rows = {}
    for number, fields in objects:
        if not isinstance(fields, dict):
            raise InputError(f"{path}, {unit} {number}: expected an object with named fields.")
        if _LONE_SURROGATE.search(_AS_JSON(list(fields.values()))):
            raise InputError(f"{path}, {unit} {number}: an escape is half of a surrogate pair.")
        if (keys := tuple(fields)) not in named:
            named[keys] = column_names(path, keys, f"{unit} {number}")
        rows[number] = dict(zip(named[keys], fields.values(), strict=True))
    return Rows(path, pd.DataFrame(list(rows.values()), index=list(rows), dtype=object), unit)


def json_blocks(path: Path, limit: int = MAX_BYTES) -> Generator[JsonLines, None, None]:
    with open_text(path, limit) as stream:
        line = 1
        while block := next_block(path, stream):
            yield JsonLines(path, block, line)
            line += block.count("\n")


def _parquet_batches(path: Path, limit: int) -> Iterator[Batch]:
    require_size(path, limit)
    try:
        file = pq.ParquetFile(path, pre_buffer=False)
        headers = [
            "timestamp" if field.name == UNNAMED_INDEX and pa.types.is_temporal(field.type) else field.name
            for field in file.schema_arrow
        ]
        names, row = column_names(path, headers, "header"), 1
        for batch in file.iter_batches(PARQUET_ROWS):
            yield Batch(path, batch.rename_columns(names), row)
            row += len(batch)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path} is not a readable Parquet file: {error}") from error


def parts_of(path: Path, wanted: Wanted, limit: int = MAX_BYTES) -> Generator[Part, None, None]:
    """`limit` is on the file's bytes. A JSON or YAML document is one part, with limits of its own."""
    suffix = format_of(path)
    if suffix in DELIMITED:
        with open_text(path, limit) as stream:
            yield from map(Parsed, delimited_rows(path, stream, wanted))
    elif suffix in JSON_LINES:
        yield from json_blocks(path, limit)
    elif suffix in (".json", ".yaml", ".yml"):
        document = read_document(path)
        if not isinstance(document, list | None):
            raise InputError(f"{path} must hold a list, with an object for each row.")
        yield Objects(path, document or [])
    elif path.suffix.lower() == ".parquet":
        yield from _parquet_batches(path, limit)
    else:
        raise InputError(
            f"{path} has an unknown format. Its name must end in .csv, .tsv, .json, .jsonl or .yaml, with or "
            "without .gz, or in .parquet."
        )
