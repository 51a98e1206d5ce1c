"""Dates as nanoseconds, in each order of day, month and year that they could have."""

import re
import warnings
from contextlib import suppress
from datetime import datetime

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from inferlab.formats.cells import Rows

ORDERS = ("ymd", "dmy", "mdy")
# Such as 01/02/2024 or 24-Mar-05, whose order pandas would guess anew for each row.
UNORDERED_DAY = r"(\d\d?[./-]\d\d?[./-](?:\d{4}|\d\d)|\d\d?[ ./-][A-Za-z]{3,}[ ./-]\d\d)([^\d:].*)"


def nanoseconds(moments: pd.Series) -> pd.Series:
    return moments.dt.as_unit("ns").astype("int64")


def _iso_dates(text: pd.Series) -> pd.Series | None:
    """Arrow is seven times as quick as pandas, but all must have a zone or none."""
    for zone in ("UTC", None):
        with suppress(pa.ArrowInvalid):
            pa.array(text.iloc[:1]).cast(pa.timestamp("ns", zone))  # a failure is slow, so one row goes first
            return pa.array(text).cast(pa.timestamp("ns", zone)).to_pandas().set_axis(text.index)
    return None


def _has_seconds(iso_dates: pd.Series) -> bool:
    """By the colons of 2024-01-31 10:00:00, which is far quicker than by a pattern."""
    colons = pc.binary_slice(pa.array(iso_dates).cast(pa.large_binary()), 13, 17, 3)
    return bool(pc.all(pc.equal(colons, b"::"), skip_nulls=False).as_py())


def _dates(text: pd.Series) -> pd.Series:
    """Null for what is none."""
    if (dates := _iso_dates(text)) is None:
        with warnings.catch_warnings(action="ignore"):
            dates = pd.to_datetime(text, format="mixed", utc=True, errors="coerce")
    return dates.where(dates.dt.year.between(1900, 2200))


def _iso_day(day: str, order: str) -> str | None:
    """None if there is no such day in that order."""
    fields = dict(zip(order, re.split("[ ./-]", day), strict=True))
    pattern = f"{'%Y' if len(fields['y']) == 4 else '%y'} {'%m' if fields['m'].isdigit() else '%b'} %d"
    with suppress(ValueError):
        return datetime.strptime(f"{fields['y']} {fields['m'][:3]} {fields['d']}", pattern).date().isoformat()
    return None


def _in_orders(text: pd.Series, orders: tuple[str, ...]) -> dict[str, pd.Series]:
    if not (is_unordered := text.str.fullmatch(UNORDERED_DAY)).any():
        return dict.fromkeys(orders, _dates(text))
    days, times = (
        text[is_unordered].str.replace(UNORDERED_DAY, group, regex=True) for group in (r"\1", r"\2")
    )
    readings = {}
    for order in orders:
        iso_days = days.map({day: _iso_day(day, order) for day in days.unique()}).astype("str")
        readings[order] = _dates(text.mask(is_unordered, iso_days + times))
    return readings


def date_readings(rows: Rows, name: str, orders: tuple[str, ...] = ORDERS) -> dict[str, pd.Series]:
    """By order, of those in which every row is a date."""
    text = rows.shown(name)
    if (plain := _iso_dates(text)) is not None and _has_seconds(text):
        return dict.fromkeys(orders, nanoseconds(plain))
    rows.refuse(~text.str.contains(r"\d:\d\d:\d\d"), name, "is not a date and a time with seconds")
    text = text.str.strip('"').str.replace(r"(:\d\d),(\d+)", r"\1.\2", regex=True)
    # After GMT, pandas would take the sign as POSIX does, which is the reverse of what logs mean.
    text = text.str.replace(r"(?i)\s*(?:GMT|UTC)\s*([+-]\d[\d:]*)(\s*\(.*\))?", r" \1", regex=True)
    readings = _in_orders(text, orders)
    missing = pd.DataFrame({order: dates.isna() for order, dates in readings.items()})
    rows.refuse(missing.all(axis=1), name, "is not a date")
    likeliest = missing.sum().idxmin()
    rows.refuse(missing[likeliest], name, "has its day and month in another order than other rows")
    is_next_day = text.str.match(r"\d\d?:") & (readings[likeliest].diff() < -pd.Timedelta(hours=12))
    rows.refuse(is_next_day, name, "seems to be of the next day, and has no date")
    return {order: nanoseconds(dates) for order, dates in readings.items() if dates.notna().all()}
