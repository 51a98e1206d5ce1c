"""The only way from a table's cell into the report: every citation becomes a row of numbers.parquet."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from inferlab.records.schema import FLOAT, INT, TEXT, columns, nullable
from inferlab.records.stamp import Stamp, read_stamp
from inferlab.records.tables import Row, read_table, records
from inferlab.report.text import (
    code,
    escaped,
    format_column,
    unit_of,
)
from inferlab.report.user_text import LEFT_OUT, is_user_text

NUMBERS = columns(
    id=TEXT,
    value=nullable(FLOAT),  # null for a quoted sentence
    unit=TEXT,
    shown=TEXT,
    table=TEXT,  # under the results folder
    row=INT,
    column=TEXT,
    key=TEXT,  # JSON: the columns that tell the row from the others, less any with a user's text
)
ABSENT = "n/a"


def _id_part(value: object) -> str:
    text = str(value)
    plain = re.sub(r"[^A-Za-z0-9_+-]", "_", text)[:40]
    return plain if plain == text else f"{plain}~{hashlib.sha256(text.encode()).hexdigest()[:6]}"


def number_id(table: str, key: Row, column: str) -> str:
    parts = [value if isinstance(value, str) else f"{name}{value}" for name, value in key.items()]
    labels = map(_id_part, filter(None, parts))
    return ".".join([*table.split("/"), *labels, column])


class Ledger:
    def __init__(self, results: Path, tables: Iterable[str], quotes_user_text: bool = False) -> None:
        """Only `tables` may be cited, so that the report's rule declares all that it reads."""
        self.results, self.tables = results, [Path(table) for table in tables]
        self.quotes_user_text = quotes_user_text
        self._numbers: dict[str, tuple[int, Row]] = {}
        self.keys: dict[str, Sequence[str]] = {}
        """By table, the columns that tell its rows apart, so that a cell which is not cited has an id too."""
        self._stamps = cache(lambda name: read_stamp(results / f"{name}.parquet"))

    def notes_on_user_text(self) -> list[str]:
        """For a section whose tables hold some."""
        return [] if self.quotes_user_text else [LEFT_OUT]

    def names(self) -> list[str]:
        return [table.relative_to(self.results).with_suffix("").as_posix() for table in self.tables]

    def stamp(self, name: str) -> Stamp:
        """Of any table that the report rests on, cited or not."""
        if (stamp := self._stamps(name)) is None:
            raise LookupError(f"{name} is not a stamped table")
        return stamp

    def chain(self, names: Iterable[str]) -> dict[str, Stamp]:
        """The stamps of these tables, and of all that they were made from."""
        found: dict[str, Stamp] = {}
        pending = list(names)
        while pending:
            if (name := pending.pop()) not in found and (stamp := self._stamps(name)):
                found[name] = stamp
                paths = [each["path"] for each in stamp["inputs"] if each["path"].startswith("results/")]
                pending += [path.removeprefix("results/").removesuffix(".parquet") for path in paths]
        return found

    def has(self, name: str) -> bool:
        return self.results / f"{name}.parquet" in self.tables

    def priced_by(self, timings: str) -> str:
        """The table from which steps on those timings were priced."""
        read = {each["path"] for name in self.names() for each in self.stamp(name)["inputs"]}
        own = (f"timings/{timings}/{table}" for table in ("catalog", "costs"))
        return next(
            (name for name in own if f"results/{name}.parquet" in read), f"predictor/{timings}/cost_model"
        )

    def source(self, name: str, *key: str, unrounded: Sequence[str] = ()) -> "Source":
        """A table such as `predictor/gate`, and the columns that tell its rows apart."""
        path = self.results / f"{name}.parquet"
        if not self.has(name):
            raise LookupError(f"{path} is not an input of the report")
        self.keys[name] = key or self.keys.get(name, ())
        return Source(self, name, key, read_table(path), self.stamp(name), unrounded)

    def enter(self, number: Row) -> str:
        """A Markdown reference link to the number's row."""
        label, first = self._numbers.setdefault(number["id"], (len(self._numbers) + 1, number))
        if first["row"] != number["row"]:
            raise LookupError(f"{number['id']} names two rows")
        shown = number["shown"] if number["value"] is not None else escaped(number["shown"])
        return f"[{shown}][{label}]"

    def entries(self, markdown: str) -> list[tuple[int, Row]]:
        """Those that the text cites, by label. A sentence may be made and then left out."""
        cited = set(map(int, re.findall(r"\]\[(\d+)\]", markdown)))
        return [(label, number) for label, number in self._numbers.values() if label in cited]


@dataclass(frozen=True)
class Source:
    ledger: Ledger
    name: str
    key: Sequence[str]
    frame: pd.DataFrame
    stamp: Stamp
    unrounded: Sequence[str] = ()
    """Columns whose very value was tried, so that their interval must not round them."""

    def rows(self, **equal: object) -> list["Cited"]:
        frame = self.frame
        for column, value in equal.items():
            frame = frame[frame[column] == value]
        return [Cited(self, index, values) for index, values in zip(frame.index, records(frame), strict=True)]

    def row(self, **equal: object) -> "Cited":
        (only,) = self.rows(**equal)
        return only

    def __iter__(self) -> Iterator["Cited"]:
        return iter(self.rows())


@dataclass(frozen=True)
class Cited:
    """One row. Indexing gives a raw value to decide with, and the methods give Markdown to print."""

    source: Source
    index: int
    values: Row

    def __getitem__(self, column: str) -> Any:
        return self.values[column]

    def has(self, column: str) -> bool:
        return bool(pd.notna(self[column]))

    def withholds(self, column: str) -> bool:
        return not self.source.ledger.quotes_user_text and is_user_text(column, self[column])

    def place(self) -> str:
        """Where the user finds what is withheld."""
        return code(f"{self.source.name} row {self.index}")

    def name(self, column: str) -> str:
        if not self.has(column):
            return ABSENT
        if not isinstance(self[column], str):
            raise TypeError(f"{column} is not text, and must be cited as a number")
        return self.place() if self.withholds(column) else code(self[column])

    def yes_no(self, column: str) -> str:
        if not self.has(column):
            return ABSENT
        link = self._enter(column, float(self[column]), "yes/no", "yes" if self[column] else "no")
        return link if self[column] else f"**{link}**"

    def number(self, column: str) -> str:
        if not self.has(column):
            return ABSENT
        shown = format_column(self.values, column, self.source.unrounded)
        return self._enter(column, float(self[column]), unit_of(column), shown)

    def counted(self, column: str, noun: str) -> str:
        return f"{self.number(column)} {noun}{'s' * (self[column] != 1)}"

    def estimate(self, stem: str, unit: str = "") -> str:
        value = self.number(stem + unit)
        if not self.has(f"{stem}_low{unit}"):
            return value
        return f"{value} ({self.number(f'{stem}_low{unit}')} to {self.number(f'{stem}_high{unit}')})"

    def quote(self, column: str, redact: Callable[[str], str] = str) -> str:
        """A sentence that an analysis wrote. `redact` takes a user's text out of one that may hold some."""
        if not self.has(column):
            return ""
        if self.withholds(column):
            return self.place()
        sentence = self[column] if self.source.ledger.quotes_user_text else redact(self[column])
        return self._enter(column, None, "text", sentence)

    def _enter(self, column: str, value: float | None, unit: str, shown: str) -> str:
        key = {name: self[name] for name in self.source.key if not self.withholds(name)}
        labels = key if len(key) == len(self.source.key) else key | {"row": self.index}
        identifier = number_id(self.source.name, labels, column)
        place = {
            "table": f"{self.source.name}.parquet",
            "row": self.index,
            "column": column,
            "key": json.dumps(key),
        }
        return self.source.ledger.enter(
            {"id": identifier, "value": value, "unit": unit, "shown": shown} | place
        )
