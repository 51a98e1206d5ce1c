"""A results folder, wherever it now lies and whatever it is now called."""

import os
from functools import cache, cached_property
from pathlib import Path

from inferlab.errors import InputError
from inferlab.records import outdated_report, store
from inferlab.records.files import sha256
from inferlab.records.stamp import Stamp, read_stamp

RESULTS = "results/"
NUMBERS = "results/report/numbers.parquet"


class ResultsFolder:
    """Files go by the names that stamps give them, which start at the study's folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder / RESULTS if (folder / RESULTS).is_dir() else folder
        if not (self.folder / "logs").is_dir() and not any(map(read_stamp, self.folder.glob("*/*.parquet"))):
            raise InputError(f"{folder} is not an inferlab results folder.")
        # A link to another disk lies in the study, and its target does not.
        beside = Path(os.path.abspath(self.folder)).parent
        self._study = beside if (beside / "Snakefile").is_file() else self.folder.resolve().parent
        self.sha256 = cache(lambda name: sha256(self.path(name)) if self.path(name).is_file() else None)

    def path(self, name: str) -> Path:
        return self.folder / name.removeprefix(RESULTS) if name.startswith(RESULTS) else self._study / name

    @cached_property
    def stamps(self) -> dict[str, Stamp | None]:
        apart = [self.folder / outdated_report.FOLDER, self.folder / store.FOLDER]
        tables = sorted(
            table for table in self.folder.rglob("*.parquet") if not any(map(table.is_relative_to, apart))
        )
        return {RESULTS + table.relative_to(self.folder).as_posix(): read_stamp(table) for table in tables}

    def should_hold(self, name: str) -> bool:
        """Results that were copied alone, or to another machine, leave the user's own files behind."""
        in_study = (self._study / "Snakefile").is_file() and not Path(name).is_absolute()
        return name.startswith(RESULTS) or in_study

    def chain(self, name: str) -> set[str]:
        """That table, and all that it was made from."""
        found, pending = set(), [name]
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                pending += [entry["path"] for entry in (self.stamps.get(name) or {"inputs": []})["inputs"]]
        return found


def flattened(value: object, path: str = "") -> dict[str, object]:
    """Nested settings by their dotted paths."""
    if not isinstance(value, dict):
        return {path: value}
    parts = (flattened(each, f"{path}.{name}" if path else name) for name, each in value.items())
    return {name: each for part in parts for name, each in part.items()}
