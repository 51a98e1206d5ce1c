"""Which column of a file holds which of inferlab's fields. Known layouts and a user's own are the same data."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from inferlab.errors import InputError
from inferlab.formats.cells import Rows
from inferlab.formats.headers import FRAME, Source, Wanted, column_name
from inferlab.formats.rows import read_wanted
from inferlab.formats.settings import FileLayout

Columns = str | tuple[str, ...]


@dataclass(frozen=True)
class Layout:
    """A file has it if it has all its columns."""

    name: str
    columns: Mapping[str, Columns]
    """By field."""
    conventions: FileLayout = field(default_factory=FileLayout)
    """What its makers say of it, which holds unless the file shows otherwise."""
    has_whole_times: bool | None = None
    """Where two layouts share their names, its time unit holds only for times that are like this."""

    def paths(self) -> list[str]:
        return [path for own in self.columns.values() for path in ([own] if isinstance(own, str) else own)]


class Table(NamedTuple):
    """Rows, with the column of each field that they have."""

    rows: Rows
    layout: Layout
    stated: FileLayout

    def has(self, name: str) -> bool:
        return name in self.layout.columns

    def column(self, name: str) -> str:
        """A name that no file has, where the field is absent."""
        own = self.layout.columns.get(name, f"no {name}")
        if not isinstance(own, str):
            raise InputError(f"{self.rows.path}: layout.columns.{name} takes one column, not a list.")
        return own

    def with_rows(self, rows: Rows) -> "Table":
        """Other rows of the same file."""
        for path in self.layout.paths():
            rows = rows.with_member(path)
        return self._replace(rows=rows)


def to_state(source: Source = "", /, **settings: object) -> str:
    """The end of a message that asks for what a file does not settle."""
    if source == FRAME:
        return f"pass `layout={settings}`"
    text = json.dumps(settings, ensure_ascii=False).replace('"', "")
    return f"beside the file's name in the config, write `layout: {text}`"


@dataclass(frozen=True)
class Kind:
    """Of file, such as a trace."""

    needed: tuple[str, ...]
    layouts: Sequence[Layout]
    """The first that fits is taken."""
    optional: Mapping[str, tuple[str, ...]]
    """By field, the columns that may hold it in any layout."""
    max_rows: int

    def fields(self) -> list[str]:
        return list(dict.fromkeys([*self.needed, *self.optional]))

    def _candidates(self, path: Source, stated: FileLayout) -> list[Layout]:
        """Each known layout, with the user's columns in place of its own."""
        mapped: dict[str, Columns] = {}
        for name, own in stated.columns.items():
            if name not in self.fields():
                raise InputError(
                    f"{path}: layout.columns has no field {name}. It has: {', '.join(self.fields())}."
                )
            if own:
                mapped[name] = column_name(own) if isinstance(own, str) else tuple(map(column_name, own))
        candidates = []
        for layout in self.layouts:
            kept = {name: own for name, own in layout.columns.items() if name not in stated.columns}
            if any(name in layout.columns and name not in mapped for name in stated.columns):
                continue
            is_its_own = len(kept) == len(layout.columns)
            candidates.append(
                replace(layout, columns=kept | mapped) if is_its_own else Layout("", kept | mapped)
            )
        if not candidates:
            raise InputError(f"{path}: layout.columns leaves no column for {' or '.join(self.needed)}.")
        # What the user mapped goes before a known layout that happens to fit as well.
        return sorted(candidates, key=lambda layout: bool(layout.name))

    def _advice(self, path: Source, found: Sequence[str]) -> str:
        columns = {name: name if name in found else "COLUMN" for name in self.needed}
        further = ", ".join(name for name in self.optional if name not in self.needed)
        return f"To map them, {to_state(path, columns=columns)}. The other fields are {further}."

    def wanted(self, path: Path, stated: FileLayout) -> Wanted:
        paths = [layout.paths() for layout in self._candidates(path, stated)]
        # A name with a point is a column of its own, or reaches into one.
        outer = [[each.partition(".")[0] for each in own] for own in paths]
        return Wanted([*outer, *paths], partial(self._advice, path))

    def table_of(self, rows: Rows, stated: FileLayout) -> Table:
        found, candidates = list(rows.frame.columns), self._candidates(rows.path, stated)
        for layout in candidates:
            table = Table(rows, layout, stated).with_rows(rows)
            if table.rows.has(*layout.paths()):
                return self.with_optional(table)
        wanted = Wanted([each.paths() for each in candidates], partial(self._advice, rows.path))
        raise wanted.refusal(rows.path, found)

    def with_optional(self, table: Table) -> Table:
        rows, columns = table.rows, dict(table.layout.columns)
        for name, paths in self.optional.items():
            for path in paths:
                if name not in columns and name not in table.stated.columns and path not in columns.values():
                    rows = rows.with_member(path)
                    columns |= {name: path} if rows.has(path) else {}
        return Table(rows, replace(table.layout, columns=columns), table.stated)

    def read(self, path: str | Path, stated: FileLayout | None) -> Table:
        path, stated = Path(path), stated or FileLayout()
        return self.table_of(read_wanted(path, self.wanted(path, stated), self.max_rows), stated)
