"""A trace or a log in parts, cut down to the fields that a layout could read, so that a wide file fits in memory."""

from collections.abc import Collection, Generator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from inferlab.formats.cells import Rows
from inferlab.formats.documents import format_of
from inferlab.formats.json_records import JSON_FORMATS, json_parts
from inferlab.formats.langfuse_usage import with_whole_counts
from inferlab.formats.layouts import Kind
from inferlab.formats.parts import DELIMITED, Part, part_of_rows, parts_of
from inferlab.formats.settings import FileLayout
from inferlab.formats.totals import without_totals

MAX_FILE_BYTES = 64 * 2**30
LONG_TEXT, REPEATED_SHARE = 16, 0.05
DTYPES = {"string": "str", "integer": "Int64", "floating": "float64", "mixed-integer-float": "float64"}


def _shared(texts: pd.Series) -> pd.Series:
    """A long text that most rows repeat, such as an address, is held once."""
    if texts.str.len().mean() >= LONG_TEXT:
        places, distinct = pd.factorize(texts, use_na_sentinel=False)
        if len(distinct) <= REPEATED_SHARE * len(texts):
            return pd.Series(distinct.to_numpy(object)[places], texts.index, object)
    return texts


def _packed(cells: pd.Series) -> pd.Series:
    """Python's objects take several times the memory."""
    if cells.dtype == object and (dtype := DTYPES.get(pd.api.types.infer_dtype(cells))):
        with suppress(OverflowError, TypeError):
            cells = cells.astype(pd.api.types.pandas_dtype(dtype))
    return _shared(cells) if isinstance(cells.dtype, pd.StringDtype) else cells


def _narrowed(part: Part, paths: Collection[str], only: Collection[str]) -> Rows:
    paths = only or paths
    whole = part.rows({*paths, *(path.partition(".")[0] for path in paths)})
    rows = with_whole_counts(whole).with_members(paths)
    opened = {name.partition(".")[0] for name in rows.frame.columns if not whole.has(name)}
    kept = {
        name: _packed(rows.frame[name]) for name in rows.frame.columns if name in paths and name not in opened
    }
    unread = tuple(name for name in whole.names() if name not in kept)
    return replace(rows, frame=pd.DataFrame(kept, rows.frame.index, copy=False), unread=unread)


def request_parts(path: Path, kind: Kind, stated: FileLayout) -> Generator[Part, None, None]:
    paths = kind.possible_paths(path, stated)
    if format_of(path) in JSON_FORMATS:
        parts = json_parts(path, MAX_FILE_BYTES)
    else:
        parts = parts_of(path, kind.wanted(path, stated), MAX_FILE_BYTES)
    if format_of(path) in (*DELIMITED, ".xlsx"):
        parts = (part_of_rows(without_totals(part.rows())) for part in parts)
    for part in parts:
        yield Part(part.size, partial(_narrowed, part, paths))
