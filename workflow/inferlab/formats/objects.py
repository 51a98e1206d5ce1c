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

HALF_A_PAIR = "an escape is half of a surrogate pair"
_AS_JSON = json.JSONEncoder(ensure_ascii=False, skipkeys=True, default=str).encode


def json_lines(path: Path, text: str, first_line: int) -> Iterator[tuple[int, Any]]:
    """pydantic's parser is nearly three times as quick as Python's, and lets no broken text through."""
    for number, line in enumerate(text.split("\n"), first_line):
        if line.strip():
            try:
                yield number, from_json(line)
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


def object_rows(
    path: Path, objects: Iterable[tuple[int, Any]], unit: str, only: Collection[str] = ()
) -> Rows:
    """Each object may have other fields, or spell their names otherwise."""
    named: dict[tuple[object, ...], list[tuple[object, str]]] = {}
    columns: defaultdict[str, dict[int, Any]] = defaultdict(dict)
    numbers = []
    for number, fields in objects:
        if not isinstance(fields, dict):
            raise InputError(f"{path}, {unit} {number}: expected an object with named fields.")
        if (names := named.get(keys := tuple(fields))) is None:
            every = zip(keys, column_names(path, keys, f"{unit} {number}"), strict=True)
            names = named[keys] = [(key, name) for key, name in every if name in only or not only]
        numbers.append(number)
        for key, name in names:
            columns[name][number] = fields[key]
    cells = {name: list(map(column.get, numbers, repeat(nan))) for name, column in columns.items()}
    return Rows(path, pd.DataFrame(cells, np.array(numbers, int), dtype=object), unit)
