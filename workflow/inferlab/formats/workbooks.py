"""The table in an Excel workbook, as the text that its cells show."""

import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd

from inferlab.errors import InputError
from inferlab.formats.cells import Rows
from inferlab.formats.delimited import MAX_TITLE_ROWS
from inferlab.formats.documents import MAX_BYTES, TooLargeError, require_size
from inferlab.formats.headers import Wanted, column_name, column_names

PART_ROWS, LAST_ROW = 2**14, 2**20
_ESCAPE = re.compile(r"_x(00[01][0-9A-Fa-f])_")  # of a control character, such as a carriage return
Line = tuple[int, list[str]]


def _shown(cell: Any) -> str:
    """A number keeps the zeros or the percent sign of its format, unless that would round it."""
    if isinstance(value := cell.value, str):
        return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), value).replace("\r\n", "\n")
    if type(value) in (int, float) and (
        form := re.fullmatch(r"(0+)(?:\.(0+))?(%?)", cell.number_format or "")
    ):
        scaled, decimals = value * (100 if form[3] else 1), len(form[2] or "")
        shown = f"{scaled:0{len(form[0]) - len(form[3])}.{decimals}f}"
        if float(shown) == float(f"{scaled:.15g}"):
            return shown + form[3]
    return "" if value is None else str(value)


def _lines(sheet: Any) -> Iterator[Line]:
    sheet.reset_dimensions()  # many programs state them wrongly
    for number, row in enumerate(islice(sheet.iter_rows(), LAST_ROW), 1):
        cells = list(map(_shown, row))
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield number, cells


def _header(top: list[Line], wanted: Wanted) -> Line | None:
    for number, cells in top:
        if wanted.is_met_by(list(map(column_name, cells))):
            return number, cells
    names = wanted.unheaded(top[0][1]) if top and wanted.unheaded else None
    return (0, list(names)) if names and wanted.is_met_by(names) else None


def _table(path: Path, workbook: Any, wanted: Wanted) -> tuple[Line, Iterator[Line]]:
    found, first_rows = {}, list[list[str]]()
    for sheet in workbook.worksheets:
        top = list(islice(lines := _lines(sheet), MAX_TITLE_ROWS))
        first_rows += [list(map(column_name, cells)) for _, cells in top]
        if sheet.sheet_state == "visible" and (header := _header(top, wanted)):
            found[sheet.title] = header, chain([line for line in top if line[0] > header[0]], lines)
    if len(found) > 1:
        raise InputError(
            f"{path} has such a table in several sheets: {', '.join(found):.200}. Keep only one."
        )
    if not found:
        raise (
            wanted.refusal(path, max(first_rows, key=len))
            if first_rows
            else InputError(f"{path} has no rows.")
        )
    return next(iter(found.values()))


def _rows(path: Path, workbook: Any, wanted: Wanted) -> Iterator[Rows]:
    (number, header), lines = _table(path, workbook, wanted)
    names = column_names(path, header, f"row {number}")
    while batch := list(islice(lines, PART_ROWS)):
        cells = {number: (own + [""] * len(names))[: len(names)] for number, own in batch if own != header}
        frame = pd.DataFrame(list(cells.values()), list(cells), names, dtype="str")
        yield Rows(path, frame.loc[:, frame.columns != ""], "row", ",")  # its numbers have a decimal point


def sheet_rows(path: Path, wanted: Wanted, limit: int) -> Iterator[Rows]:
    import openpyxl

    require_size(path, limit)
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise TooLargeError(path, MAX_BYTES)
        with warnings.catch_warnings(action="ignore"):  # about styles and other things that are not read
            workbook = openpyxl.load_workbook(path, read_only=True, data_only=True, keep_links=False)
        with closing(workbook):
            yield from _rows(path, workbook, wanted)
    except InputError:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        OSError,
        LookupError,
        SyntaxError,
        TypeError,
        ValueError,
    ) as error:
        raise InputError(f"{path} is not a readable Excel workbook: {error}") from error
