"""The store of measurements: a folder for each, which is written once and never changed."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from inferlab.errors import InputError
from inferlab.records.files import replacing, sha256
from inferlab.records.key import Key
from inferlab.records.memo import FileMemo
from inferlab.records.stamp import FORMAT, Stamp, canonical_json, read_stamp

FOLDER = "measurements"
RECORD, REMOVED = "measurement.json", "removed.json"
ID_LENGTH = 12


class Measurement(NamedTuple):
    folder: Path
    """It is named after the hash of its record, which holds the hash of each table."""
    rule: str
    wildcards: dict[str, str]
    runtime: dict[str, Any] | None
    device: dict[str, Any] | None
    key: Key
    method: int
    taken: str
    run: str | None
    tables: dict[str, str]

    def is_shown_by(self, stamp: Stamp | None) -> bool:
        shown = stamp and stamp.get("measurement")
        return bool(shown and (Key(**shown["key"]), shown["taken"]) == (self.key, self.taken))


def _id_of(record: bytes) -> str:
    return hashlib.sha256(record).hexdigest()[:ID_LENGTH]


def _read(record: Path) -> Measurement | None:
    """None where the record is missing or damaged."""
    with suppress(OSError):
        if _id_of(text := record.read_bytes()) == record.parent.name:
            fields = json.loads(text)
            if fields["format"] > FORMAT:
                raise InputError(f"{record} is from a newer inferlab. Upgrade to read it.")
            fields |= {"folder": record.parent, "key": Key(**fields["key"])}
            return Measurement(**{name: fields[name] for name in Measurement._fields})
    return None


class Store:
    def __init__(self, results: Path = Path("results"), memo: FileMemo | None = None) -> None:
        self.folder, self._memo = results / FOLDER, memo or FileMemo()

    def folders(self, rule: str = "*") -> list[Path]:
        """Of the measurements that were not removed, whole or not."""
        found = self.folder.glob(f"{rule}/{'[0-9a-f]' * ID_LENGTH}")
        return sorted(folder for folder in found if not (folder / REMOVED).exists())

    def recorded(self, rule: str = "*") -> list[Measurement]:
        """The newest first. Their tables are not checked."""
        found = filter(None, (_read(folder / RECORD) for folder in self.folders(rule)))
        return sorted(found, key=lambda each: each.taken, reverse=True)

    def removed(self, rule: str) -> list[Measurement]:
        return list(filter(None, map(_read, self.folder.glob(f"{rule}/*/{REMOVED}"))))

    def damaged_files(self, folder: Path) -> list[Path]:
        if (measurement := _read(folder / RECORD)) is None:
            return [folder / RECORD]
        tables = measurement.tables.items()
        return [folder / name for name, hashed in tables if self._memo.sha256(folder / name) != hashed]

    def find(self, rule: str, key: Key) -> list[Measurement]:
        """The whole ones, the newest first."""
        return [
            each for each in self.recorded(rule) if each.key == key and not self.damaged_files(each.folder)
        ]

    @contextmanager
    def scratch(self, rule: str, key: Key) -> Iterator[Path]:
        """A folder for the tables of a new measurement, and the sole right to add one with this key."""
        from filelock import FileLock

        prefix = self.prefix(rule, key)
        prefix.parent.mkdir(parents=True, exist_ok=True)
        # A job that a killed Snakemake left behind may still be measuring.
        with FileLock(prefix.with_suffix(".lock")):
            folder = prefix.with_suffix(".partial")
            shutil.rmtree(folder, ignore_errors=True)  # left by a kill
            folder.mkdir()
            try:
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)

    def prefix(self, rule: str, key: Key) -> Path:
        """What the hidden files of an unfinished measurement start with."""
        return self.folder / rule / f".{_id_of(''.join(key).encode())}"

    def add(self, scratch: Path) -> Measurement:
        """The stamped tables of a scratch folder become a measurement, all at once."""
        tables = sorted(scratch.glob("*.parquet"))
        stamp = read_stamp(tables[0]) or {}
        record = {name: stamp[name] for name in ("format", "rule", "wildcards")} | stamp["measurement"]
        record |= {
            "runtime": stamp["spec"].get("runtime"),
            "device": stamp["measured_on"][-1] if stamp["measured_on"] else None,
            "tables": {table.name: sha256(table) for table in tables},
            "stored": datetime.now(UTC).isoformat(),
        }
        text = canonical_json(record).encode()
        with replacing(scratch / RECORD) as file:
            file.write_bytes(text)
        added = _read(scratch.rename(scratch.with_name(_id_of(text))) / RECORD)
        assert added is not None
        return added

    def remove(self, folder: Path) -> None:
        """The record of a whole one stays, or its copy at the documented path would be taken in again."""
        if self.damaged_files(folder):
            shutil.rmtree(folder)
            return
        (folder / RECORD).rename(folder / REMOVED)
        for table in folder.glob("*.parquet"):
            table.unlink()
