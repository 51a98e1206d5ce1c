"""A stretch of a trace, read without holding the rest."""

from collections.abc import Generator
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from inferlab.errors import InputError
from inferlab.formats.cells import Rows
from inferlab.formats.clock import Clock, Survey
from inferlab.formats.load_tools import load_tool_rows
from inferlab.formats.parts import Part, part_of_rows
from inferlab.formats.request_parts import request_parts
from inferlab.formats.request_tables import BURSTGPT, MAX_REQUESTS, REQUESTS, of_load_tool, with_other_rows
from inferlab.formats.rows import TooManyRowsError, joined
from inferlab.formats.sessions import needs_all_turns
from inferlab.formats.settings import FileLayout
from inferlab.formats.stray_times import STRAY, usual_range_s
from inferlab.formats.trace_selection import Selection
from inferlab.formats.traces import told, trace_of

MAX_WINDOWED_ROWS = 1_000_000_000
OUTCOMES = (
    *("load", "failure", "error", "status", "success", "finish_reason"),
    *("operation", "method", "phase", "cache_hit", "model"),
)
SKETCH_ROWS, SKETCH_ENDS = 400, 20

Window = tuple[float, float]


def empty_window(name: object, window_s: Window, last_s: float) -> InputError:
    return InputError(
        f"No request of {name} arrives within window_s = {list(window_s)}. Its arrivals run from 0 to {last_s:g} s."
    )


def _sketch(ticks: pd.Series) -> np.ndarray:
    """The first and last times of a part and some between, which is enough to tell the stray ones."""
    ordered = np.sort(ticks.to_numpy())
    if len(ordered) <= SKETCH_ROWS:
        return ordered
    between = ordered[SKETCH_ENDS : -SKETCH_ENDS : len(ordered) // SKETCH_ROWS]
    return np.concatenate([ordered[:SKETCH_ENDS], between, ordered[-SKETCH_ENDS:]])


class WindowReader:
    """Goes through the file twice: for each part's first and last arrival, and then for the parts in the window."""

    def __init__(self, path: Path, load: str | None, stated: FileLayout) -> None:
        self._path, self._load, self._tool_rows = path, load, load_tool_rows(path)
        self._stated = stated if self._tool_rows is None else of_load_tool(stated)
        with self._parts() as parts:
            first = next((rows for part in parts if len(rows := part.rows())), None)
        self._table = REQUESTS.table_of(joined(path, [first] if first else []), self._stated)

    def can_read(self) -> bool:
        """Or else its rows mean nothing without those before the window."""
        return not needs_all_turns(self._table)

    def _parts(self) -> closing[Generator[Part, None, None]]:
        if self._tool_rows is not None:
            return closing(part_of_rows(rows) for rows in [self._tool_rows])
        return closing(request_parts(self._path, REQUESTS, self._stated))

    def _chosen(self, part: Part, selection: Selection) -> Rows:
        return selection.of(with_other_rows(self._table, part.rows()))

    def _arrivals(self, part: Part, selection: Selection) -> Rows:
        """Whole rows are slow to make, so they are made only where some may not count."""
        if self._table.layout.marks or self._table.layout.name == BURSTGPT.name:
            return self._chosen(part, selection)
        paths = [self._table.column(name) for name in ("arrival", *OUTCOMES)]
        paths += [path for name in OUTCOMES for path in REQUESTS.optional[name]]
        table = REQUESTS.with_optional(self._table.with_rows(part.rows(paths)))
        return self._chosen(part, selection) if any(map(table.has, OUTCOMES)) else selection.of(table)

    def _survey(self, selection: Selection) -> tuple[Clock, list[int], np.ndarray]:
        """With the places of the parts that have a span, and a sorted sketch of the times, in ticks."""
        survey = Survey(self._table)
        places, sketches, seen = [], [], 0
        with self._parts() as parts:
            for place, part in enumerate(parts):
                if (seen := seen + part.size) > MAX_WINDOWED_ROWS:
                    raise TooManyRowsError(self._path, MAX_WINDOWED_ROWS)
                if len(rows := self._arrivals(part, selection)):
                    readings = survey.look_at(rows)
                    distinct = {id(ticks): ticks for ticks in readings.values()}
                    found = {key: _sketch(ticks) for key, ticks in distinct.items()}
                    sketches.append({name: found[id(ticks)] for name, ticks in readings.items()})
                    places.append(place)
        selection.require_traffic(self._path)
        clock = survey.clock()
        return clock, places, np.sort(np.concatenate([sketch[clock.reading] for sketch in sketches]))

    def read(self, window_s: Window) -> pd.DataFrame:
        clock, places, ticks = self._survey(selection := Selection(self._load, self._stated.model))
        notes, times_s = selection.notes(self._path), (ticks - clock.origin) / clock.ticks_per_s
        usual = ticks[pd.Series(times_s).between(*usual_range_s(times_s))]
        if len(usual) < len(ticks):
            notes.append(
                f"Rows of {self._path} that are left out: at least {len(ticks) - len(usual):,} {STRAY}."
            )
        clock = clock._replace(origin=usual[0])
        last_s = clock.since_origin_s(usual[-1])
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
                    arrival_s = clock.seconds(rows := self._chosen(part, selection))
                    kept.append(
                        rows.where(arrival_s.between(*window_s, inclusive="left") & (arrival_s <= last_s))
                    )
                    if sum(map(len, kept)) > MAX_REQUESTS:
                        raise InputError(
                            f"window_s holds more requests of {self._path} than the limit of {MAX_REQUESTS:,}."
                        )
        if not any(map(len, kept)):
            raise empty_window(self._path, window_s, last_s)
        trace = trace_of(with_other_rows(self._table, joined(self._path, kept)), clock).reset_index(drop=True)
        if window_s[0] > 0 or window_s[1] <= last_s:  # its requests also met those outside it
            trace = trace.assign(measured_ttft_s=float("nan"), measured_e2e_s=float("nan"))
        return told(trace, notes)
