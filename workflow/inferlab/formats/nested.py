"""Lists and objects in a cell, which a text file holds as JSON or as pandas prints them."""

import ast
import json
import re
from typing import Any

import numpy as np

from inferlab.formats.headers import column_name

_ITEM = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d[\d.e+-]*+"""
_ARRAY = re.compile(rf"({_ITEM})|array(?=\()|,\s*dtype=[^)]*")  # texts are matched only to be passed over
LONGEST_LITERAL = 2**20  # Python's parser needs many times a text's size


def unpacked(cell: Any) -> Any:
    """Text that is no list or object comes back as it is."""
    if isinstance(cell, np.ndarray):
        return cell.tolist()
    if isinstance(cell, tuple):
        return list(cell)
    if not isinstance(cell, str) or not (text := cell.strip()).startswith(("[", "{")):
        return cell
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return _python_literal(text) if len(text) <= LONGEST_LITERAL else cell


def _python_literal(text: str) -> Any:
    try:
        # NumPy prints no commas, and Python would join the texts of ['a' 'b'].
        if re.fullmatch(rf"\[(?:\s|,|{_ITEM})*+\]", text):
            return [ast.literal_eval(item) for item in re.findall(_ITEM, text)]
        return ast.literal_eval(_ARRAY.sub(r"\1", text).replace("}\n {", "}, {"))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return text


def member(cell: Any, path: list[str]) -> Any:
    """None where there is none. A name that meets a list is looked up in each of its entries."""
    if not path:
        return cell
    value = unpacked(cell)
    key, *rest = path
    if isinstance(value, dict):
        return member(next((each for name, each in value.items() if column_name(name) == key), None), rest)
    if not isinstance(value, list):
        return None
    if key.isdecimal():
        return member(value[int(key)], rest) if int(key) < len(value) else None
    return [member(each, path) if isinstance(each, dict) else None for each in value]
