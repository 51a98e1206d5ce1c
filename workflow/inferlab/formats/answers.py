"""JSON in a model's answer."""

import json
import re
from typing import Any


def parse_json(text: str) -> dict[str, Any] | list[Any] | None:
    """An object or an array, alone or in one code fence."""
    fenced = re.fullmatch(r"```(?:json)?(.*)```", text.strip(), re.DOTALL | re.IGNORECASE)
    try:  # int() refuses NaN and Infinity, which are not JSON
        value = json.loads(fenced[1] if fenced else text, parse_constant=int)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict | list) else None
