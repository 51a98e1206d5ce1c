"""A stretch of a trace, read without holding the rest."""

from collections.abc import Generator
from contextlib import closing
from itertools import islice
from pathlib import Path

import pandas as pd

from inferlab.errors import InputError
from inferlab.formats.cells import Rows
from inferlab.formats.clock import Clock, Survey
from inferlab.formats.layouts import Table
from inferlab.formats.load_tools import load_tool_rows
from inferlab.formats.parts import Part, part_of_rows, parts_of
from inferlab.formats.request_tables import BURSTGPT, MAX_REQUESTS, REQUESTS
from inferlab.formats.rows import TooManyRowsError, joined
from inferlab.formats.sessions import needs_all_turns
from inferlab.formats.settings import FileLayout
from inferlab.formats.traces import Selection, trace_of

MAX_WINDOWED_BYTES, MAX_WINDOWED_ROWS = 64 * 2**30, 1_000_000_000
OUTCOMES = ("load", "failure", "error", "status", "success")

Window = tuple[float, float]


def empty_window(name: object, window_s: Window, last_s: float) -> InputError:
    return InputError(
        f"No request of {name} arrives within window_s = {list(window_s)}. Its arrivals run from 0 to {last_s:g} s."
    )


class WindowReader:
    """Goes through the file twice: for each part's first and last arrival, and then for the parts in the window."""

    def __init__(self, path: Path, load: str | None, stated: FileLayout) -> None:
        self._path, self._stated, self._selection = path, stated, Selection(load)
        self._tool_rows = load_tool_rows(path)
        if self._tool_rows is not None:  # they are in inferlab's own columns and units
            stated = FileLayout()
        with self._parts() as parts:
            first = next((rows for part in parts if len(rows := part.rows())), None)
        self._table = REQUESTS.table_of(joined(path, [first] if first else []), stated)

    def can_read(self) -> bool:
        """Or else its rows mean nothing without those before the window."""
        return not needs_all_turns(self._table)

    def _parts(self) -> closing[Generator[Part, None, None]]:
        if self._tool_rows is not None:
            return closing(part_of_rows(rows) for rows in [self._tool_rows])
        return closing(parts_of(self._path, REQUESTS.wanted(self._path, self._stated), MAX_WINDOWED_BYTES))

    def _table_of(self, rows: Rows) -> Table:
        """A field may first appear late in the file."""
        return REQUESTS.with_optional(self._table.with_rows(rows))

    def _chosen(self, part: Part) -> Rows:
        return self._selection.of(self._table_of(part.rows()))

    def _arrivals(self, part: Part) -> Rows:
        """Whole rows are slow to make, so they are made only where some may not count."""
        paths = [self._table.column(name) for name in ("arrival", *OUTCOMES)]
        paths += [path for name in OUTCOMES for path in REQUESTS.optional[name]]
        table = self._table_of(part.rows({*paths, *(path.partition(".")[0] for path in paths)}))
        may_drop_rows = table.layout.name == BURSTGPT.name or any(map(table.has, OUTCOMES))
        return self._chosen(part) if may_drop_rows else table.rows

    def _survey(self) -> tuple[Clock, list[int], int]:
        """With the places of the parts that have a span, and the number of requests."""
        survey = Survey(self._table)
        places, chosen, seen = [], 0, 0
        with self._parts() as parts:
            for place, part in enumerate(parts):
                if (seen := seen + part.size) > MAX_WINDOWED_ROWS:
                    raise TooManyRowsError(self._path, MAX_WINDOWED_ROWS)
                if len(rows := self._arrivals(part)):
                    survey.look_at(rows)
                    places.append(place)
                    chosen += len(rows)
        self._selection.require_one_load(self._path, chosen)
        return survey.clock(), places, chosen

    def read(self, window_s: Window) -> pd.DataFrame:
        clock, places, requests = self._survey()
        due = {
            place
            for place, span in zip(places, clock.spans, strict=True)
            if clock.since_origin_s(span.last) >= window_s[0]
            and clock.since_origin_s(span.first) < window_s[1]
        }
        kept: list[Rows] = []
        with self._parts() as parts:
            for place, part in enumerate(islice(parts, max(due, default=-1) + 1)):
                if place in due:
                    rows = self._chosen(part)
                    kept.append(rows.where(clock.seconds(rows).between(*window_s, inclusive="left")))
                    if sum(map(len, kept)) > MAX_REQUESTS:
                        raise InputError(
                            f"window_s holds more requests of {self._path} than the limit of {MAX_REQUESTS:,}."
                        )
        if not any(map(len, kept)):
            raise empty_window(
                self._path, window_s, clock.since_origin_s(max(span.last for span in clock.spans))
            )
        trace = trace_of(self._table_of(joined(self._path, kept)), clock).reset_index(drop=True)
        if len(trace) == requests:
            return trace
        # Its requests also met those before it.
        return trace.assign(measured_ttft_s=float("nan"), measured_e2e_s=float("nan"))
