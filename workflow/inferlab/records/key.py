"""What a measurement is stored under, beside its method and the device or server that it was taken on."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from inferlab.records.stamp import digest


class Measuring(NamedTuple):
    """How a rule's measurements are told apart. Users' files and models always count, by their contents."""

    method: int
    """Raised by hand, when a change of the code makes earlier measurements wrong or not comparable."""
    columns: Mapping[str, Sequence[str]] = {}
    """Of the input tables that count, by their names. Any other input only advises the job."""
    ignored: Sequence[str] = ()
    """Settings that the job needs, and whose change makes no stored measurement wrong."""


class Key(NamedTuple):
    settings: str
    inputs: str


def settings_key(
    rule: str, tables: Iterable[str | Path], spec: Mapping[str, Any], ignored: Sequence[str]
) -> str:
    """Tables count by their file names, so a measurement is found whichever folder shows it."""
    deciding = {name: value for name, value in spec.items() if name not in ignored}
    return digest([rule, sorted(Path(table).name for table in tables), deciding])


def inputs_key(file_hashes: Iterable[str], models: Mapping[str, str], column_hashes: Iterable[str]) -> str:
    """`models` has each one's revision, which all that come from the catalog share. Their order counts, since a
    target and its draft can change places."""
    return digest([sorted(file_hashes), list(models.items()), sorted(column_hashes)])


def columns_sha256(table: str | Path, *columns: str) -> str:
    """Of the values, since their bytes depend on the version of the library that wrote them."""
    import pyarrow.parquet as pq

    return digest(pq.ParquetFile(table).read(list(columns)).to_pydict())
