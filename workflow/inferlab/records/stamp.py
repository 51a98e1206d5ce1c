"""The provenance stamp in a table's Parquet metadata. Reading one does not import pandas."""

import hashlib
import json
from pathlib import Path
from typing import Any

from inferlab.errors import InputError

KEY = b"inferlab"
FORMAT = 2

Stamp = dict[str, Any]


def canonical_json(value: object) -> str:
    """The same text for the same settings, whatever order their keys came in."""
    return json.dumps(
        value, sort_keys=True, separators=(",", ":"), default=lambda model: model.model_dump(mode="json")
    )


def digest(value: object) -> str:
    return hashlib.sha256(canonical_json(value).encode()).hexdigest()


def data_sha256(parquet: bytes) -> str:
    """Of all that comes before the footer, which holds the stamp and ends with its own length and PAR1."""
    footer = int.from_bytes(parquet[-8:-4], "little") + 8
    return hashlib.sha256(memoryview(parquet)[:-footer]).hexdigest()


def is_intact(path: str | Path, stamp: Stamp) -> bool:
    """Whether the rows are still those that the rule wrote."""
    return bool(data_sha256(Path(path).read_bytes()) == stamp.get("data_sha256"))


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


def intact_stamp(path: str | Path) -> Stamp | None:
    """None too for a table whose rows were edited."""
    stamp = read_stamp(path)
    return stamp if stamp and is_intact(path, stamp) else None


def is_empty(path: str | Path) -> bool:
    import pyarrow.parquet as pq

    return not pq.read_metadata(path).num_rows
