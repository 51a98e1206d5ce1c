"""Rows out of objects with named fields, as JSON Lines and a list in JSON or YAML hold them."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import repeat
from math import nan
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic_core import from_json

from inferlab.errors import InputError
from inferlab.formats.cells import Rows
from inferlab.formats.headers import column_names
from inferlab.formats.nested import number_as_typed

HALF_A_PAIR = "an escape is half of a surrogate pair"
_AS_JSON = json.JSONEncoder(ensure_ascii=False, skipkeys=True, default=str).encode


def json_lines(
    path: Path, text: str, first_line: int, keeps_numerals: bool = False
) -> Iterator[tuple[int, Any]]:
    """pydantic's parser is nearly three times as quick as Python's, and lets no broken text through."""
    for number, line in enumerate(text.split("\n"), first_line):
        if line.strip():
            try:
                value = from_json(line)
                yield number, json.loads(line, parse_float=number_as_typed) if keeps_numerals else value
            except ValueError as error:
                cause = HALF_A_PAIR if "hex escape" in str(error) else str(error).replace("line 1 ", "")
                raise InputError(f"{path}, line {number}: not valid JSON ({cause}).") from error


def listed_objects(path: Path, document: list[Any]) -> Iterator[tuple[int, Any]]:
    for number, fields in enumerate(document, 1):
        try:
            _AS_JSON(fields).encode()
        except UnicodeEncodeError as error:
            raise InputError(f"{path}, row {number}: {HALF_A_PAIR}.") from error
        yield number, fields


def _column(records: list[dict[object, Any]], keys: Iterable[object]) -> np.ndarray:
    cells: Iterable[Any] = repeat(nan)
    for key in keys:
        cells = list(map(dict.get, records, repeat(key), cells))
    return np.fromiter(cells, object, len(records))


def object_rows(
    path: Path, objects: Iterable[tuple[int, Any]], unit: str, only: Collection[str] = ()
) -> Rows:
    """Each object may have other fields, or spell their names otherwise."""
    seen: set[tuple[object, ...]] = set()
    spellings: defaultdict[str, dict[object, None]] = defaultdict(dict)
    numbers, records = [], []
    for number, fields in objects:
        if not isinstance(fields, dict):
            raise InputError(f"{path}, {unit} {number}: expected an object with named fields.")
        if (keys := tuple(fields)) not in seen:
            seen.add(keys)
            for key, name in zip(keys, column_names(path, keys, f"{unit} {number}"), strict=True):
                spellings[name][key] = None
        numbers.append(number)
        records.append(fields)
    cells = {name: _column(records, own) for name, own in spellings.items() if name in only or not only}
    unread = tuple(name for name in spellings if name not in cells)
    return Rows(path, pd.DataFrame(cells, np.array(numbers, int), dtype=object), unit, unread=unread)
