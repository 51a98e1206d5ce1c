"""Declaring a table's columns."""

import pyarrow as pa

INT, FLOAT, BOOL, TEXT = pa.int64(), pa.float64(), pa.bool_(), pa.string()
INTS, FLOATS, TEXTS = pa.list_(INT), pa.list_(FLOAT), pa.list_(TEXT)


def nullable(kind: pa.DataType) -> pa.Field:
    return pa.field("", kind, nullable=True)


def estimate(name: str, unit: str = "") -> dict[str, pa.Field]:
    """A value and the ends of its interval."""
    return {f"{name}{end}{unit}": nullable(FLOAT) for end in ("", "_low", "_high")}


def columns(*bases: pa.Schema, **kinds: pa.DataType | pa.Field) -> pa.Schema:
    """The bases' columns, then the named ones. None may hold a null unless it says so."""
    own = [
        kind.with_name(name) if isinstance(kind, pa.Field) else pa.field(name, kind, nullable=False)
        for name, kind in kinds.items()
    ]
    return pa.schema([*(field for base in bases for field in base), *own])
