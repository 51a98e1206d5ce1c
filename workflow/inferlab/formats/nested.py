"""Lists and objects in a cell, which a text file holds as JSON or as pandas prints them."""

import ast
import json
import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from inferlab.formats.headers import column_name

_ITEM = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[+-]?\.?\d[\d.eE+-]*+"""
_ARRAY = re.compile(rf"({_ITEM})|array(?=\()|,\s*dtype=[^)]*")  # texts are matched only to be passed over
LONGEST_LITERAL = 2**20  # Python's parser needs many times a text's size


class Typed(float):
    """A number that remembers how it was typed, since an item's option `1.10` is not `1.1`."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __str__(self) -> str:
        return self._text


def number_as_typed(text: str) -> float:
    return number if str(number := float(text)) == text else Typed(text)


def _item(text: str) -> Any:
    if text[0] in "'\"":
        return ast.literal_eval(text)
    return int(text) if re.fullmatch(r"0|-?[1-9]\d*", text) else number_as_typed(text)


def unpacked(cell: Any) -> Any:
    """Text that is no list or object comes back as it is."""
    if isinstance(cell, np.ndarray):
        return cell.tolist()
    if isinstance(cell, tuple):
        return list(cell)
    if not isinstance(cell, str) or not (text := cell.strip()).startswith(("[", "{")):
        return cell
    try:
        return json.loads(text, parse_float=number_as_typed)
    except (ValueError, RecursionError):
        return _python_literal(text) if len(text) <= LONGEST_LITERAL else cell


def _python_literal(text: str) -> Any:
    try:
        # NumPy prints no commas, and Python would join the texts of ['a' 'b'].
        if re.fullmatch(rf"\[(?:\s|,|{_ITEM})*+\]", text):
            return list(map(_item, re.findall(_ITEM, text)))
        return ast.literal_eval(_ARRAY.sub(r"\1", text).replace("}\n {", "}, {"))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return text


def _member(cell: Any, path: list[str]) -> Any:
    """None where there is none. A name that meets a list is looked up in each of its entries."""
    if not path:
        return cell
    value = unpacked(cell)
    key, *rest = path
    if isinstance(value, dict):
        return _member(next((each for name, each in value.items() if column_name(name) == key), None), rest)
    if not isinstance(value, list):
        return None
    if key.isdecimal():
        return _member(value[int(key)], rest) if int(key) < len(value) else None
    return [_member(each, path) if isinstance(each, dict) else None for each in value]


def _merged(first: list[Any] | None, second: list[Any]) -> list[Any]:
    return second if first is None else [b if a is None else a for a, b in zip(first, second, strict=True)]


def members(cells: Sequence[Any], paths: Collection[str]) -> dict[str, list[Any]]:
    """By path, such as `a.b`, what each cell holds there. A key may have points of its own, as OpenTelemetry's do."""
    values = [cell if type(cell) is dict else unpacked(cell) for cell in cells]
    objects = [value if isinstance(value, dict) else {} for value in values]
    found: dict[str, list[Any]] = {}
    for key in sorted(set().union(*objects), key=str):
        name = column_name(key)
        inner = [path.removeprefix(f"{name}.") for path in paths if path.startswith(f"{name}.")]
        if inner or name in paths:
            own = [fields.get(key) for fields in objects]
            columns = {f"{name}.{path}": each for path, each in members(own, inner).items()} if inner else {}
            for path, column in (columns | ({name: own} if name in paths else {})).items():
                found[path] = _merged(found.get(path), column)
    if any(isinstance(value, list) for value in values):
        for path in paths:
            found[path] = _merged(found.get(path), [_member(value, path.split(".")) for value in values])
    return found
