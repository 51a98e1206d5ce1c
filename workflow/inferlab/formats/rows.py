"""A user's table, however it was saved, as rows that know their line in the file."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from inferlab.errors import InputError
from inferlab.formats.cells import Rows
from inferlab.formats.documents import MAX_BYTES, TooLargeError, is_gzipped, open_text
from inferlab.formats.headers import Source, Wanted
from inferlab.formats.parts import Part, parts_of

MAX_ROWS = 5_000_000


class TooManyRowsError(InputError):
    def __init__(self, path: Source, limit: int) -> None:
        super().__init__(f"{path} has more rows than the limit of {limit:,}.")


def _require_unpacked_size(path: Path) -> None:
    with open_text(path) as stream:
        stream.buffer.seek(MAX_BYTES)
        if stream.buffer.read(1):
            raise TooLargeError(path, MAX_BYTES)


def joined(path: Path, parts: Sequence[Rows]) -> Rows:
    if not (filled := [rows for rows in parts if len(rows)]):
        raise InputError(f"{path} has no rows.")
    unread = tuple(dict.fromkeys(name for rows in filled for name in rows.unread))
    return replace(filled[0], frame=pd.concat([rows.frame for rows in filled]), unread=unread)


def rows_of(path: Path, source: Iterable[Part], max_rows: int) -> Rows:
    """The rows are counted before the slow work on them begins."""
    if is_gzipped(path):
        _require_unpacked_size(path)
    parts, count = [], 0
    for part in source:
        parts.append(part)
        if (count := count + part.size) > max_rows:
            raise TooManyRowsError(path, max_rows)
    rows = joined(path, [part.rows() for part in parts])
    if len(rows) > max_rows:
        raise TooManyRowsError(path, max_rows)
    return rows


def read_wanted(path: Path, wanted: Wanted, max_rows: int = MAX_ROWS) -> Rows:
    rows = rows_of(path, parts_of(path, wanted), max_rows)
    if not wanted.is_met_by(list(rows.frame.columns)):
        raise wanted.refusal(path, list(rows.frame.columns))
    return rows


def read_rows(path: str | Path, choices: Sequence[Collection[str]]) -> Rows:
    """The file must have all the columns of at least one of the choices."""
    return read_wanted(Path(path), Wanted(choices))
