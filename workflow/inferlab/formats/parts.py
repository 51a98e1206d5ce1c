"""A user's table in parts, so that a large one need not be held whole."""

from collections.abc import Callable, Collection, Generator, Iterator
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from inferlab.errors import InputError
from inferlab.formats.cells import Rows
from inferlab.formats.delimited import delimited_rows, next_block
from inferlab.formats.documents import MAX_BYTES, format_of, open_text, read_document, require_size
from inferlab.formats.headers import Wanted, column_names
from inferlab.formats.nested import number_as_typed
from inferlab.formats.objects import json_lines, listed_objects, object_rows
from inferlab.formats.workbooks import sheet_rows

DELIMITED, JSON_LINES = (".csv", ".tsv", ".txt"), (".jsonl", ".ndjson")
PARQUET_ROWS = 2**17
UNNAMED_INDEX = "__index_level_0__"  # of pandas


class Part(NamedTuple):
    """Its rows are made on demand, so that counting it or passing over it costs little."""

    size: int
    make_rows: Callable[[Collection[str]], Rows]

    def rows(self, only: Collection[str] = ()) -> Rows:
        """With `only`, the other columns may be left out."""
        return self.make_rows(only)


def part_of_rows(rows: Rows) -> Part:
    return Part(len(rows), lambda _: rows)


def json_part(path: Path, block: str, line: int, keeps_numerals: bool = False) -> Part:
    size = block.count("\n{") + block.startswith("{")
    return Part(
        size, lambda only: object_rows(path, json_lines(path, block, line, keeps_numerals), "line", only)
    )


def _document_part(path: Path, keeps_numerals: bool) -> Part:
    document = read_document(path, parse_float=number_as_typed if keeps_numerals else None)
    if not isinstance(document, list | None):
        raise InputError(f"{path} must hold a list, with an object for each row.")
    objects = document or []
    return Part(len(objects), lambda only: object_rows(path, listed_objects(path, objects), "row", only))


def _parquet_part(path: Path, batch: pa.RecordBatch, row: int) -> Part:
    def rows(only: Collection[str]) -> Rows:
        chosen = batch.select([name for name in batch.schema.names if name in only or not only])
        numbers = pd.RangeIndex(row, row + len(batch))
        unread = tuple(name for name in batch.schema.names if name not in chosen.schema.names)
        return Rows(path, chosen.to_pandas(ignore_metadata=True).set_axis(numbers), "row", unread=unread)

    return Part(len(batch), rows)


def json_blocks(path: Path, limit: int = MAX_BYTES) -> Generator[tuple[str, int], None, None]:
    """Each with the number of its first line."""
    with open_text(path, limit) as stream:
        line = 1
        while block := next_block(path, stream):
            yield block, line
            line += block.count("\n")


def _parquet_parts(path: Path, limit: int) -> Iterator[Part]:
    require_size(path, limit)
    try:
        file = pq.ParquetFile(path, pre_buffer=False)
        headers = [
            "timestamp" if field.name == UNNAMED_INDEX and pa.types.is_temporal(field.type) else field.name
            for field in file.schema_arrow
        ]
        names, row = column_names(path, headers, "header"), 1
        for batch in file.iter_batches(PARQUET_ROWS):
            yield _parquet_part(path, batch.rename_columns(names), row)
            row += len(batch)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path} is not a readable Parquet file: {error}") from error


def parts_of(path: Path, wanted: Wanted, limit: int = MAX_BYTES) -> Generator[Part, None, None]:
    """`limit` is on the file's bytes. A JSON or YAML document is one part, with limits of its own."""
    suffix = format_of(path)
    if suffix in DELIMITED:
        with open_text(path, limit) as stream:
            yield from map(part_of_rows, delimited_rows(path, stream, wanted))
    elif suffix in JSON_LINES:
        yield from (
            json_part(path, block, line, wanted.keeps_numerals) for block, line in json_blocks(path, limit)
        )
    elif suffix in (".json", ".yaml", ".yml"):
        yield _document_part(path, wanted.keeps_numerals)
    elif path.suffix.lower() == ".parquet":
        yield from _parquet_parts(path, limit)
    elif path.suffix.lower() == ".xlsx":
        yield from map(part_of_rows, sheet_rows(path, wanted, limit))
    else:
        raise InputError(
            f"{path} has an unknown format. Its name must end in .csv, .tsv, .json, .jsonl or .yaml, with or "
            "without .gz, or in .parquet or .xlsx."
        )
