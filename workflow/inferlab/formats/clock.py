"""What a column of arrival times means. A unit or an order of dates that the file does not settle is asked for."""

import re
from statistics import median
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd

from inferlab.errors import InputError
from inferlab.formats.cells import Rows
from inferlab.formats.dates import ORDERS, date_readings, nanoseconds
from inferlab.formats.layouts import Table, to_state

TICKS_PER_S = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9, "d": 1 / 86400}
UNIT_NAMES = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
FIRST_EPOCH_S, LAST_EPOCH_S = 1.4e9, 2.2e9  # from 2014 to 2039
FIRST_SUSPECT_S = 1e9  # from 2001: too early to settle a unit, but not to put one in doubt
FIRST_SERIAL, LAST_SERIAL = 36526, 51136  # from 2000 to 2039, in days as spreadsheets count them
# So many requests within so short a time are more likely in a longer unit than the one that they are read in.
CROWD, CROWDED_PER_S, SHORT_S = 10, 150, 1000
NUMBERS = "numbers"
Ticks = TypeVar("Ticks", float, pd.Series)


def unit_in_name(column: str) -> str | None:
    found = re.search(r"(?:_|_?[(\[])(s|ms|us|ns)[)\]]?$", column)
    return found[1] if found else None


def _readings(rows: Rows, name: str, orders: tuple[str, ...]) -> dict[str, pd.Series]:
    if rows.holds(name, "iuf"):
        return {NUMBERS: rows.numbers(name)}
    if rows.holds(name, "mM"):
        rows.refuse((cells := rows.frame[name]).isna(), name, "")
        if cells.dtype.kind == "M" and not (cells.min().year >= 1900 and cells.max().year <= 2200):
            rows.refuse(~cells.dt.year.between(1900, 2200), name, "is not a plausible date for a request")
        return dict.fromkeys(orders, nanoseconds(cells))
    if re.search(r"\d[:/-]\d", rows.first().shown(name).iloc[0]):
        return date_readings(rows, name, orders)
    return {NUMBERS: rows.numbers(name)}


class Span(NamedTuple):
    """Of one part of a file, in ticks."""

    first: float
    last: float
    middle: float
    offsets: float
    """The sum of each time less the first, which tells two readings with the same ends apart."""
    requests: int


def _span(ticks: np.ndarray) -> Span:
    first = ticks.min()
    return Span(first, ticks.max(), np.median(ticks), (ticks - first).sum(dtype=float), len(ticks))


class Clock(NamedTuple):
    column: str
    reading: str
    """An order of dates, or `NUMBERS`."""
    ticks_per_s: float
    spans: list[Span]
    origin: float
    """The first arrival, in ticks."""

    def since_origin_s(self, ticks: Ticks) -> Ticks:
        seconds = (ticks - self.origin) / self.ticks_per_s
        return round(seconds, 3) if self.ticks_per_s < 1 else seconds  # a day's fraction is never exact

    def seconds(self, rows: Rows, column: str | None = None) -> pd.Series:
        """From the file's first arrival. Another `column` is on the same clock."""
        name = column or self.column
        if not len(rows):
            return pd.Series(dtype=float)
        readings = _readings(rows, name, ORDERS if self.reading == NUMBERS else (self.reading,))
        if self.reading not in readings:
            raise rows.error(rows.frame.index[0], name, f"it is not written as {self.column} is")
        return self.since_origin_s(readings[self.reading])


class Survey:
    """Looks at a file's arrival times part by part, keeping a few numbers of each."""

    def __init__(self, table: Table) -> None:
        self._layout, self._stated, self._column = table.layout, table.stated, table.column("arrival")
        self._spans: dict[str, list[Span]] = {}
        self._example: Rows | None = None
        self._fraction: Rows | None = None
        self._has_points, self._has_seconds = False, False

    def look_at(self, rows: Rows) -> dict[str, pd.Series]:
        """The ticks, by reading."""
        orders = (self._stated.date_order,) if self._stated.date_order else ORDERS
        readings = _readings(rows, self._column, orders)
        if self._example is None:
            self._example, self._spans = rows.first(), {name: [] for name in readings}
        self._spans = {name: spans for name, spans in self._spans.items() if name in readings}
        if not self._spans:
            raise rows.error(
                rows.frame.index[0], self._column, "its format differs from that of the rows before it"
            )
        distinct = {id(ticks): ticks for ticks in readings.values()}  # most dates read alike in every order
        found = {key: _span(ticks.to_numpy()) for key, ticks in distinct.items()}
        for name, spans in self._spans.items():
            spans.append(found[id(readings[name])])
        if NUMBERS in readings:
            self._look_at_digits(rows, readings[NUMBERS])
        return readings

    def _look_at_digits(self, rows: Rows, ticks: pd.Series) -> None:
        if self._layout.has_whole_times is not None and self._fraction is None:
            is_fraction = np.floor(ticks) != ticks
            self._fraction = rows.at(is_fraction.idxmax()) if is_fraction.any() else None
            self._has_points |= bool(re.search(r"[.,]0$", rows.first().shown(self._column).iloc[0]))
        if (
            FIRST_SERIAL <= ticks.iloc[len(ticks) // 2] < LAST_SERIAL
        ):  # a second shows in a day's fifth decimal
            self._has_seconds |= bool(((ticks - ticks.round(4)).abs() > 1e-8).any())

    def _is_crowded(self, unit: str) -> bool:
        spans = self._spans[NUMBERS]
        requests, first = sum(span.requests for span in spans), min(span.first for span in spans)
        # Twice the time to the median, which one stray time does not move.
        lasts_s = 2 * (median(span.middle for span in spans) - first) / TICKS_PER_S[unit]
        return requests >= CROWD and 0 < lasts_s < min(SHORT_S, requests / CROWDED_PER_S)

    def _may_be_whole_seconds(self) -> bool:
        """Under the names of a layout that has milliseconds."""
        spans = self._spans[NUMBERS]
        lasts_s = (max(span.last for span in spans) - min(span.first for span in spans)) / TICKS_PER_S["ms"]
        # pandas writes 2.0 for any column with blanks, as the later turns of sessions leave.
        is_float = self._has_points and "session" not in self._layout.columns
        return self._is_crowded("ms") or (is_float and 0 < lasts_s < SHORT_S)

    def _days(self, usual: str | None) -> str | None:
        """Where the times are a spreadsheet's dates. They could also be seconds since a machine started."""
        if usual and not (self._is_crowded("s") and (usual == "s" or self._fraction)):
            return None
        if not self._has_seconds and not usual:
            doubt = (
                "has no unit. If it is a spreadsheet's date, it has lost its seconds, so save it as a date and "
                "a time. Otherwise it could be seconds or another unit"
            )
            raise self._question(doubt, time_unit="s, ms, us or ns")
        if usual or not self._is_crowded("s"):
            raise self._question("could be a spreadsheet's date, in days, or seconds", time_unit="d or s")
        return "d"

    def clock(self) -> Clock:
        if NUMBERS in self._spans:
            return self._clock(NUMBERS, self._unit())
        # Only gaps matter, so the orders differ only in a trace that runs past midnight.
        gaps = {
            tuple((each.first - spans[0].first, each.last - spans[0].first, each.offsets) for each in spans)
            for spans in self._spans.values()
        }
        if len(gaps) > 1:
            first = "the day or the month" if "ymd" not in self._spans else "the year, the day or the month"
            raise self._question(f"could have {first} first", date_order=" or ".join(self._spans))
        return self._clock(next(iter(self._spans)), "ns")

    def _clock(self, reading: str, unit: str) -> Clock:
        spans = self._spans[reading]
        return Clock(self._column, reading, TICKS_PER_S[unit], spans, min(span.first for span in spans))

    def _question(self, doubt: str, example: Rows | None = None, **setting: str) -> InputError:
        rows = example or self._example
        assert rows is not None
        value = rows.shown(self._column).iloc[0]
        return rows.error(
            rows.frame.index[0],
            self._column,
            f"{value!r:.80} {doubt}. To say which, {to_state(rows.path, **setting)}",
        )

    def _unit(self) -> str:
        if self._stated.time_unit:
            return self._stated.time_unit
        typical = median(span.middle for span in self._spans[NUMBERS])  # a missing time may be written as 0
        of_epoch = next(
            (unit for unit in UNIT_NAMES if FIRST_EPOCH_S <= typical / TICKS_PER_S[unit] < LAST_EPOCH_S),
            None,
        )
        usual = unit_in_name(self._column) or self._layout.conventions.time_unit
        if of_epoch and usual in (None, of_epoch):
            return of_epoch
        if FIRST_SERIAL <= typical < LAST_SERIAL and (days := self._days(usual)):
            return days
        if usual is None:
            raise self._question("has no unit", time_unit="s, ms, us or ns")
        if typical / TICKS_PER_S[usual] >= LAST_EPOCH_S or (
            usual == "ms" and FIRST_SUSPECT_S <= typical < LAST_EPOCH_S
        ):
            looks = f"a date in {UNIT_NAMES[of_epoch]}" if of_epoch else "another unit"
            doubt = f"looks like {looks}, under a name that stands for {UNIT_NAMES[usual]}"
            raise self._question(doubt, time_unit=f"{of_epoch or 'another'} or {usual}")
        has_whole_times = self._layout.has_whole_times
        if has_whole_times not in (None, self._fraction is None) or (
            has_whole_times and self._may_be_whole_seconds()
        ):
            doubt = "could be in seconds or in milliseconds, since traces with these columns come in both"
            raise self._question(doubt, self._fraction, time_unit="s or ms")
        return usual


def clocked(table: Table) -> tuple[Clock, pd.Series]:
    """With the seconds of each arrival, so that dates are parsed once."""
    survey = Survey(table)
    readings = survey.look_at(table.rows)
    clock = survey.clock()
    return clock, clock.since_origin_s(readings[clock.reading])
