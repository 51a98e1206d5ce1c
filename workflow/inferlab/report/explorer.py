"""Computed alternatives that a reader of the HTML picks between. Anywhere else they are a table."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from inferlab.report.decision import Table
from inferlab.report.ledger import Cited, Source

Wording = Callable[[Cited], str]


class Value(NamedTuple):
    text: str
    """Markdown, with its citations."""
    number: float | None = None
    """The length of its bar."""


class Point(NamedTuple):
    choices: Sequence[str]
    """One for each control. Those that read the same are one choice."""
    values: Sequence[Value]


class Explorer(NamedTuple):
    caption: str
    sources: Sequence[Source]
    controls: Sequence[str]
    measures: Sequence[str]
    points: Sequence[Point]
    """Not every combination of choices need have one. Each control lists its choices in their order."""
    start: int
    """The point that is shown first."""

    def table(self) -> Table:
        rows = [[*point.choices, *(value.text for value in point.values)] for point in self.points]
        return Table([*self.controls, *self.measures], rows)


def _value(row: Cited, measure: str | Wording) -> Value:
    if not isinstance(measure, str):
        return Value(measure(row))
    return Value(row.number(measure), float(row[measure]) if row.has(measure) else None)


def explorer_of(
    caption: str,
    rows: Iterable[Cited],
    controls: Mapping[str, Wording],
    measures: Mapping[str, str | Wording],
    starts_at: Callable[[Cited], bool] = lambda _: True,
) -> Explorer:
    """A point for each row. A measure that names a numeric column gets a chart, and a function only its words.

    The charts first compare the choices of the first control.
    """
    rows = list(rows)
    points = [
        Point([each(row) for each in controls.values()], [_value(row, each) for each in measures.values()])
        for row in rows
    ]
    sources = list({row.source.name: row.source for row in rows}.values())
    start = next((place for place, row in enumerate(rows) if starts_at(row)), 0)
    return Explorer(caption, sources, list(controls), list(measures), points, start)
