"""The provenance stamp in a table's Parquet metadata. Reading one does not import pandas."""

import json
from pathlib import Path
from typing import Any

from inferlab.errors import InputError

KEY = b"inferlab"
FORMAT = 1

Stamp = dict[str, Any]


def canonical_json(value: object) -> str:
    """The same text for the same settings, whatever order their keys came in."""
    return json.dumps(
        value, sort_keys=True, separators=(",", ":"), default=lambda model: model.model_dump(mode="json")
    )


def read_stamp(path: str | Path) -> Stamp | None:
    """The table's stamp, or None for a file that inferlab did not write or that is damaged."""
    import pyarrow.parquet as pq

    try:
        stamp: Stamp = json.loads((pq.read_schema(path).metadata or {})[KEY])
    except (OSError, KeyError, ValueError):
        return None
    if stamp["format"] > FORMAT:
        raise InputError(f"{path} has format {stamp['format']}, from a newer inferlab. Upgrade to read it.")
    return stamp
