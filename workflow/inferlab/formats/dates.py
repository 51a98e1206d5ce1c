"""Dates as nanoseconds, in each order of day, month and year that they could have."""

import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from inferlab.formats.cells import Rows

ORDERS = ("ymd", "dmy", "mdy")
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
NUMERIC_DATE = r"^(\d\d?)[./-](\d\d?)[./-](\d{4}|\d\d)\b(.*)$"


def nanoseconds(moments: pd.Series) -> pd.Series:
    return moments.dt.as_unit("ns").astype("int64")


def _iso_dates(text: pd.Series) -> pd.Series | None:
    """Arrow reads millions per second, if all have a zone or none has."""
    for zone in ("UTC", None):
        with suppress(pa.ArrowInvalid):
            # A failure is slow, so the first row is tried alone.
            pa.array(text.iloc[:1]).cast(pa.timestamp("ns", zone))
            return pd.Series(
                np.asarray(pa.array(text).cast(pa.timestamp("ns", zone)).cast(pa.int64())), text.index
            )
    return None


def _any_dates(text: pd.Series) -> pd.Series:
    dates = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
    if dates.isna().any():
        with warnings.catch_warnings(action="ignore"):
            dates = pd.to_datetime(text, format="mixed", utc=True, errors="coerce")
    return dates.where(dates.dt.year.between(1900, 2200))


def _in_order(text: pd.Series, pieces: pd.DataFrame, order: str) -> pd.Series:
    year, month, day = (pieces[order.index(letter)] for letter in "ymd")
    # pandas would swap a month of 13 with the day.
    is_possible = (year.str.len() > 1) & (month.astype(float) <= 12) & (day.astype(float) <= 31)
    year = year.where(year.str.len() == 4, "20" + year)
    rebuilt = year + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + pieces[3]
    is_numeric = pieces[0].notna()
    if (is_numeric & ~is_possible).all():
        return pd.Series(pd.NaT, text.index)
    return _any_dates(rebuilt.where(is_numeric, text)).where(is_possible | ~is_numeric)


def date_readings(rows: Rows, name: str, orders: tuple[str, ...] = ORDERS) -> dict[str, pd.Series]:
    """By order, of those in which every row is a date."""
    text = rows.shown(name)
    rows.refuse(~text.str.contains(r"\d:\d\d:\d\d"), name, "is not a date and a time with seconds")
    if (plain := _iso_dates(text)) is not None:
        return dict.fromkeys(orders, plain)
    text = text.str.replace(r"(:\d\d),(\d+)", r"\1.\2", regex=True)
    # After GMT, pandas would take the sign as POSIX does, which is the reverse of what logs mean.
    text = text.str.replace(r"(?i)\s*(?:GMT|UTC)\s*([+-]\d[\d:]*)(\s*\(.*\))?", r" \1", regex=True)
    for number, month in enumerate(MONTHS, 1):  # in 24-Mar-05, either end may be the year
        text = text.str.replace(
            rf"(?i)^(\d\d?)([ ./-]){month}[a-z]*[ ./-](\d\d)([ T])", rf"\1/{number}/\3\4", regex=True
        )
    pieces = text.str.extract(NUMERIC_DATE)
    if pieces[0].isna().all():
        dates = _any_dates(text)
        rows.refuse(dates.isna(), name, "is not a date")
        is_next_day = text.str.match(r"\d\d?:") & (dates.diff() < -pd.Timedelta(hours=12))
        rows.refuse(is_next_day, name, "seems to be of the next day, and has no date")
        return dict.fromkeys(orders, nanoseconds(dates))
    readings = {order: _in_order(text, pieces, order) for order in orders}
    missing = pd.DataFrame({order: dates.isna() for order, dates in readings.items()})
    rows.refuse(missing.all(axis=1), name, "is not a date")
    if missing.any().all():
        rows.refuse(
            missing[missing.sum().idxmin()], name, "has its day and month in another order than other rows"
        )
    return {order: nanoseconds(dates) for order, dates in readings.items() if dates.notna().all()}
