"""A study's part of the report."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from matplotlib.figure import Figure

from inferlab.report.decision import Decision, Table
from inferlab.report.explorer import Explorer
from inferlab.report.ledger import Cited, Source

Column = str | Callable[[Cited], str]


class Exhibit(NamedTuple):
    caption: str
    sources: Sequence[Source]
    headers: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    figure: Figure | None = None
    figure_name: str = ""


class Check(NamedTuple):
    """A prediction beside its measurement."""

    what: str
    predicted: str
    measured: str
    error: str
    source: Source


@dataclass
class Section:
    """Its strings are Markdown. A result enters one only through a `Cited` row."""

    title: str
    method: str
    decisions: list[Decision] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Lesser findings, which go with the method and the tables."""
    caveats: list[str] = field(default_factory=list)
    exhibits: list[Exhibit] = field(default_factory=list)
    """The first figure is shown with the findings."""
    explorers: list[Explorer] = field(default_factory=list)

    def figure(self, name: str = "") -> Exhibit | None:
        """By default the first."""
        return next((each for each in self.exhibits if each.figure and name in ("", each.figure_name)), None)

    def add_check(self, what: str, row: Cited, predicted: str, measured: str, error: str) -> None:
        """The last three name columns. Without an error, there was nothing to compare."""
        if row.has(error):
            self.checks.append(
                Check(what, row.number(predicted), row.number(measured), row.number(error), row.source)
            )

    def add_table(
        self, caption: str, rows: Iterable[Cited], columns: Mapping[str, Column], also: Sequence[Source] = ()
    ) -> None:
        """No rows, no table."""
        rows = list(rows)
        if rows:
            self.exhibits.append(Exhibit(caption, [rows[0].source, *also], *table_of(rows, columns)))

    def add_figure(self, name: str, caption: str, figure: Figure, *sources: Source) -> None:
        self.exhibits.append(Exhibit(caption, sources, figure=figure, figure_name=name))

    def add_explorer(self, explorer: Explorer) -> None:
        """The Markdown has it as a table, which also enters its numbers in numbers.parquet."""
        self.explorers.append(explorer)
        self.exhibits.append(Exhibit(explorer.caption, explorer.sources, *explorer.table()))


def table_of(rows: Iterable[Cited], columns: Mapping[str, Column]) -> Table:
    """A column is the name of a numeric one, or a function of the row."""
    cells = [
        [row.number(column) if isinstance(column, str) else column(row) for column in columns.values()]
        for row in rows
    ]
    return Table(list(columns), cells)


def name_of(column: str) -> Column:
    return lambda row: row.name(column)


def estimate_of(stem: str, unit: str = "") -> Column:
    return lambda row: row.estimate(stem, unit)
