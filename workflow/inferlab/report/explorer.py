"""Computed alternatives that a reader of the HTML picks between. Anywhere else they are a table."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from inferlab.report.decision import Table
from inferlab.report.ledger import Cited, Source


class Value(NamedTuple):
    text: str
    """Markdown, with its citations."""
    number: float | None = None
    """The length of a measure's bar, or a choice's place among the others."""


Reading = str | Callable[[Cited], str | Value]
"""The name of a numeric column, or a function of the row."""


class Point(NamedTuple):
    choices: Sequence[Value]
    """One for each control. Those that read the same are one choice."""
    values: Sequence[Value]


class Explorer(NamedTuple):
    caption: str
    sources: Sequence[Source]
    controls: Sequence[str]
    measures: Sequence[str]
    points: Sequence[Point]
    """Not every combination of choices need have one. Choices without a number keep their order."""
    start: int
    """The point that is shown first."""

    def table(self) -> Table:
        rows = [[each.text for each in (*point.choices, *point.values)] for point in self.points]
        return Table([*self.controls, *self.measures], rows)


def value_of(row: Cited, reading: Reading) -> Value:
    if isinstance(reading, str):
        return Value(row.number(reading), float(row[reading]) if row.has(reading) else None)
    value = reading(row)
    return value if isinstance(value, Value) else Value(value)


def explorer_of(
    caption: str,
    rows: Iterable[Cited],
    controls: Mapping[str, Reading],
    measures: Mapping[str, Reading],
    starts_at: Callable[[Cited], bool] = lambda _: True,
) -> Explorer:
    """A point for each row. Each measure that has numbers gets a chart.

    The charts first compare the choices of the first control.
    """
    rows = list(rows)
    points = [
        Point(
            [value_of(row, each) for each in controls.values()],
            [value_of(row, each) for each in measures.values()],
        )
        for row in rows
    ]
    sources = list({row.source.name: row.source for row in rows}.values())
    start = next((place for place, row in enumerate(rows) if starts_at(row)), 0)
    return Explorer(caption, sources, list(controls), list(measures), points, start)
