"""The one writer of tables, and its reader."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from inferlab.records.files import replacing
from inferlab.records.stamp import KEY, Stamp, data_sha256

Row = dict[str, Any]
TableData: TypeAlias = pa.Table | pd.DataFrame | Sequence[Mapping[str, Any]]


def conform(data: TableData, schema: pa.Schema) -> pa.Table:
    """The data as the schema declares it. A nullable column may be left out; NaN is stored as null."""
    if isinstance(data, pa.Table):
        return data.cast(schema)
    frame = data if isinstance(data, pd.DataFrame) else pd.DataFrame(list(data))
    if undeclared := sorted(set(frame.columns) - set(schema.names)):
        raise TypeError(f"columns that the schema does not declare: {undeclared}")
    arrays = []
    for field in schema:
        if field.name in frame and frame[field.name].notna().any():
            array = pa.array(frame[field.name], type=field.type, from_pandas=True)
        else:
            array = pa.nulls(len(frame), field.type)
        if array.null_count and not field.nullable:
            raise TypeError(f"column {field.name} is missing or holds nulls")
        arrays.append(array)
    return pa.Table.from_arrays(arrays, schema=schema)


def as_frame(data: TableData, schema: pa.Schema) -> pd.DataFrame:
    """The data exactly as it would read back from its table."""
    frame: pd.DataFrame = conform(data, schema).to_pandas()
    return frame


def write_table(path: str | Path, schema: pa.Schema, data: TableData, stamp: Stamp) -> None:
    table = conform(data, schema)
    with replacing(path) as scratch:
        # Twice, since the stamp holds the hash of the rows as they are stored.
        pq.write_table(table, scratch, compression="zstd")
        stamp = stamp | {"data_sha256": data_sha256(scratch.read_bytes())}
        pq.write_table(table.replace_schema_metadata({KEY: json.dumps(stamp)}), scratch, compression="zstd")


def restamp(source: str | Path, path: str | Path, stamp: Stamp) -> None:
    """The rows of `source` at `path`, under another stamp."""
    table = pq.ParquetFile(source).read()
    write_table(path, table.schema.remove_metadata(), table, stamp)


def read_table(path: str | Path) -> pd.DataFrame:
    frame: pd.DataFrame = pq.ParquetFile(path).read().to_pandas()
    return frame


def records(frame: pd.DataFrame) -> list[Row]:
    return [{str(name): value for name, value in row.items()} for row in frame.to_dict("records")]
