"""CSV and its kin, a block of lines at a time."""

import csv
import io
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple, TextIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from inferlab.errors import InputError
from inferlab.formats.cells import Rows
from inferlab.formats.headers import Wanted, column_name, column_names

MAX_TITLE_ROWS = 20
DELIMITERS = ",;\t|"
BLOCK_CHARACTERS, LONGEST_ROW = 2**22, 2**26


def next_line(path: Path, stream: TextIO) -> str:
    line = stream.readline(LONGEST_ROW)
    if len(line) == LONGEST_ROW:
        raise InputError(f"{path} has a line longer than the limit of {LONGEST_ROW // 2**20} MiB.")
    return line


def next_block(path: Path, stream: TextIO) -> str:
    """Whole lines."""
    return stream.read(BLOCK_CHARACTERS) + next_line(path, stream)


class Header(NamedTuple):
    delimiter: str
    line: int
    cells: list[str]

    def width(self) -> int:
        return max(index for index, cell in enumerate(self.cells) if cell.strip()) + 1


def _first_name(names: list[str]) -> str:
    """pandas saves its index without one, and it may hold the times."""
    return "" if "index" in names else "index"


def _unheaded(stream: TextIO, wanted: Wanted) -> Header | None:
    """The stream is put back to its start."""
    for delimiter in DELIMITERS if wanted.unheaded else ():
        stream.seek(0)
        rows = csv.reader(
            io.StringIO(stream.read(BLOCK_CHARACTERS)), delimiter=delimiter, skipinitialspace=True
        )
        first = next((cells for cells in rows if any(map(str.strip, cells))), [])
        while first and not first[-1].strip():
            first.pop()
        if wanted.unheaded and (names := wanted.unheaded(first)) and wanted.is_met_by(names):
            stream.seek(0)
            return Header(delimiter, 0, list(names))
    return None


def _find_header(path: Path, stream: TextIO, wanted: Wanted) -> Header:
    """The first line that, split by some delimiter, names the wanted columns."""
    known = {name for choice in wanted.choices for name in choice}
    candidates: list[list[str]] = []
    number = 0
    while len(candidates) < MAX_TITLE_ROWS * len(DELIMITERS) and (line := next_line(path, stream)):
        number += 1
        for delimiter in sorted(DELIMITERS, key=line.count, reverse=True) if line.strip() else ():
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=delimiter != "\t"))
            candidates.append([column_name(cell) for cell in cells])
            candidates[-1][0] = candidates[-1][0] or _first_name(candidates[-1])
            if wanted.is_met_by(candidates[-1]):
                return Header(delimiter, number, cells)
    if not candidates:
        raise InputError(f"{path} has no rows.")
    if header := _unheaded(stream, wanted):
        return header
    likeliest = max(candidates, key=lambda names: (len(known & set(names)), len(list(filter(None, names)))))
    raise wanted.refusal(path, likeliest)


def _has_plain_quotes(block: str, delimiter: str) -> bool:
    """Arrow would drop those of `"Hi" he said`, and overlook one that comes after a space."""
    field = f'(?:"(?:[^"\n]|"")*" *|[^" \n{delimiter}][^\n{delimiter}]*)?'
    return bool(pc.match_substring_regex(block, f"^{field}(?:[\n{delimiter}]{field})*$").as_py())


def _plain_rows(block: str, header: Header, first_line: int) -> pd.DataFrame | None:
    """Arrow is much quicker, but numbers no lines. So it gets the blocks in which every line is a whole row."""
    delimiter, places = header.delimiter, [str(place) for place in range(len(header.cells))]
    has_quotes = '"' in block
    if header.width() < len(places) or (has_quotes and not _has_plain_quotes(block, delimiter)):
        return None
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(block.encode()),
            pyarrow.csv.ReadOptions(column_names=places, use_threads=False, block_size=LONGEST_ROW),
            pyarrow.csv.ParseOptions(delimiter=delimiter),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(places, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    no_row = pa.array(["", header.cells[0].strip()], pa.large_string())
    lines = block.count("\n") + (not block.endswith("\n"))
    if len(table) != lines or pc.any(pc.is_in(pc.utf8_trim_whitespace(table[0]), no_row)).as_py():
        return None
    if (
        delimiter != "\t"
        and not has_quotes
        and (f"{delimiter} " in block or "\n " in block or block[0] == " ")
    ):
        table = pa.table([pc.utf8_ltrim(column, " ") for column in table.columns], names=places)
    frame: pd.DataFrame = table.to_pandas()
    return frame.set_axis(pd.RangeIndex(first_line, first_line + lines))


def _require_width(path: Path, line: int, cells: list[str], header: Header) -> None:
    width = header.width()
    advice = f"Put quotes around any value that contains {header.delimiter!r}"
    if any(cell.strip() for cell in cells[width:]):
        raise InputError(f"{path}, line {line}: {len(cells)} fields under {width} headers. {advice}.")
    if len(cells) < width:
        raise InputError(
            f"{path}, line {line}, {column_name(header.cells[len(cells)])}: the row is short, with {len(cells)} "
            f"fields under {width} headers. {advice}, and write a {header.delimiter!r} for each empty field."
        )


def _any_rows(
    path: Path, block: str, stream: TextIO, header: Header, first_line: int
) -> tuple[pd.DataFrame, int]:
    """With the line after them. A quoted value may run on past the block."""
    lines, delimiter, width = io.StringIO(block).readlines(), header.delimiter, header.width()
    source = chain(lines, iter(lambda: next_line(path, stream), ""))
    reader = csv.reader(source, delimiter=delimiter, strict=True, skipinitialspace=delimiter != "\t")
    rows, line = {}, first_line
    try:
        while reader.line_num < len(lines):
            cells = next(reader)
            if any(map(str.strip, cells)) and cells != header.cells:  # joined files repeat the header
                if len(cells) != width:
                    _require_width(path, line, cells, header)
                rows[line] = cells[:width]
            line = first_line + reader.line_num
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: a quote is misplaced or never closed ({error}).") from error
    return pd.DataFrame(list(rows.values()), index=list(rows), columns=range(width), dtype="str"), line


def delimited_rows(path: Path, stream: TextIO, wanted: Wanted) -> Iterator[Rows]:
    csv.field_size_limit(LONGEST_ROW)
    header = _find_header(path, stream, wanted)
    names = column_names(path, header.cells, f"line {header.line}")[: header.width()]
    names[0] = names[0] or _first_name(names)
    line = header.line + 1
    while block := next_block(path, stream):
        if (frame := _plain_rows(block, header, line)) is not None:
            line += len(frame)
        else:
            frame, line = _any_rows(path, block, stream, header, line)
        frame.columns = pd.Index(names)
        yield Rows(path, frame.loc[:, frame.columns != ""], "line", header.delimiter)
