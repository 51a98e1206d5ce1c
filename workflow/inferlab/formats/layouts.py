"""Which column of a file holds which of inferlab's fields. Known layouts and a user's own are the same data."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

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
    marks: tuple[str, ...] = ()
    """Of a gateway's or a tracer's export: the columns that show it to be one, whatever the user maps."""
    optional: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By field, in place of those of its kind of file."""
    units: Mapping[str, str] = field(default_factory=dict)
    """By column, of the durations whose names do not end in one."""
    not_generated: Mapping[str, str] = field(default_factory=dict)
    """By field, the pattern of the values that mark a row as no generation."""

    def paths(self) -> list[str]:
        paths = [path for own in self.columns.values() for path in ([own] if isinstance(own, str) else own)]
        return [*paths, *(path for path in self.marks if path not in paths)]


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
        return self._replace(rows=rows.with_members(self.layout.paths()))

    def where(self, mask: pd.Series) -> "Table":
        return self._replace(rows=self.rows.where(mask))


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
    unheaded: Callable[[Sequence[str]], Sequence[str] | None] | None = None
    keeps_numerals: bool = False
    """These two are as in `Wanted`."""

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
        # What the user mapped goes before a known layout that happens to fit as well.
        exports, mappings, known = list[Layout](), list[Layout](), list[Layout]()
        for layout in self.layouts:
            kept = {name: own for name, own in layout.columns.items() if name not in stated.columns}
            if any(name in layout.columns and name not in mapped for name in stated.columns):
                continue
            if len(kept) == len(layout.columns):
                known.append(replace(layout, columns=kept | mapped))
            elif layout.marks:
                exports.append(replace(layout, columns=kept | mapped))
            else:
                mappings.append(Layout("", kept | mapped))
        if not (candidates := [*exports, *mappings, *known]):
            raise InputError(f"{path}: layout.columns leaves no column for {' or '.join(self.needed)}.")
        return candidates

    def _optional(self, layout: Layout) -> dict[str, tuple[str, ...]]:
        return {**self.optional, **layout.optional}

    def possible_paths(self, path: Source, stated: FileLayout) -> set[str]:
        """All that any of its layouts could read."""
        return {
            each
            for layout in self._candidates(path, stated)
            for paths in (layout.paths(), *self._optional(layout).values())
            for each in paths
        }

    def _advice(self, path: Source, found: Sequence[str]) -> str:
        columns = {name: name if name in found else "COLUMN" for name in self.needed}
        further = ", ".join(name for name in self.optional if name not in self.needed)
        return f"To map them, {to_state(path, columns=columns)}. The other fields are {further}."

    def wanted(self, path: Path, stated: FileLayout) -> Wanted:
        paths = [layout.paths() for layout in self._candidates(path, stated)]
        # A name with a point is a column of its own, or reaches into one.
        outer = [[each.partition(".")[0] for each in own] for own in paths]
        return Wanted([*outer, *paths], partial(self._advice, path), self.unheaded, self.keeps_numerals)

    def table_of(self, rows: Rows, stated: FileLayout) -> Table:
        found, candidates = rows.names(), self._candidates(rows.path, stated)
        for layout in candidates:
            table = Table(rows, layout, stated).with_rows(rows)
            if table.rows.has(*layout.paths()):
                return self.with_optional(table)
        choices = [each.paths() for each in candidates if not each.marks]
        wanted = Wanted(choices, partial(self._advice, rows.path))
        raise wanted.refusal(rows.path, found)

    def with_optional(self, table: Table) -> Table:
        """Of several columns for a field, the first that is not empty."""
        columns, optional = dict(table.layout.columns), self._optional(table.layout)
        lacking = [name for name in optional if name not in columns and name not in table.stated.columns]
        rows = table.rows.with_members([path for name in lacking for path in optional[name]])
        for name in lacking:
            if paths := [path for path in optional[name] if rows.has(path) and path not in columns.values()]:
                filled = (path for path in paths if len(paths) == 1 or rows.filled(path).any())
                columns[name] = next(filled, paths[0])
        return Table(rows, replace(table.layout, columns=columns), table.stated)

    def read(self, path: str | Path, stated: FileLayout | None) -> Table:
        path, stated = Path(path), stated or FileLayout()
        return self.table_of(read_wanted(path, self.wanted(path, stated), self.max_rows), stated)
