"""Typed columns out of a user's rows. Every refusal names the file, the row and the field."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from inferlab.errors import InputError

FLAGS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "1,0"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0", "0.0", "0,0", "", "nan"), False
)
ABSENT = ("", "nan", "na", "n/a", "null", "none")
LARGEST_COUNT = 10**12


@dataclass(frozen=True)
class Rows:
    path: Path
    frame: pd.DataFrame
    """Indexed by line or row number, with column names in lower case."""
    unit: str
    delimiter: str | None = None

    def __len__(self) -> int:
        return len(self.frame)

    def has(self, *names: str) -> bool:
        return all(name in self.frame for name in names)

    def where(self, mask: pd.Series) -> "Rows":
        return replace(self, frame=self.frame[mask])

    def error(self, number: object, name: str, problem: str) -> InputError:
        return InputError(f"{self.path}, {self.unit} {number}, {name}: {problem}.")

    def refuse(self, bad: pd.Series, name: str, problem: str) -> None:
        """Raise for the first row that is marked bad."""
        if bad.any():
            number = bad.idxmax()
            value = self.text(name)[number]
            raise self.error(number, name, f"{value!r:.80} {problem}" if value else "is empty")

    def text(self, name: str, required: bool = False, strip: bool = True) -> pd.Series:
        """Strings, empty where the cell or the whole column is absent."""
        if name not in self.frame:
            if required and len(self):
                raise InputError(f"{self.path} lacks the column {name}.")
            return pd.Series("", index=self.frame.index, dtype=object)
        cells = self.frame[name].astype(object)
        values = cells.where(cells.notna(), "").map(str).astype(object)
        stripped = values.map(str.strip).astype(object)
        if required:
            self.refuse(stripped == "", name, "")
        return stripped if strip else values

    def flags(self, name: str) -> pd.Series:
        """A blank is false."""
        values = self.text(name).str.lower().map(FLAGS)
        self.refuse(values.isna(), name, "is neither true nor false")
        return values.astype(bool)

    def numbers(self, name: str, required: bool = True, whole: bool = False) -> pd.Series:
        """Floats, NaN where an optional value is absent."""
        text = self.text(name, required).astype("str")
        absent = text.str.lower().isin(ABSENT) & (not required)
        values = pd.to_numeric(self._plain_numerals(text, name, whole), errors="coerce").astype(float)
        self.refuse(~np.isfinite(values) & ~absent, name, "is not a number")
        return values

    def counts(self, name: str, least: int = 0) -> pd.Series:
        values = self.numbers(name, whole=True)
        self.refuse(values % 1 != 0, name, "is not a whole number")
        self.refuse(values < least, name, f"is below {least}")
        self.refuse(values > LARGEST_COUNT, name, "is too large")
        return values.astype("int64")

    def durations(self, name: str) -> pd.Series:
        values = self.numbers(name)
        self.refuse(values <= 0, name, "is not a positive time")
        return values

    def lists(self, name: str) -> pd.Series:
        """Lists, which a text file holds as JSON. An absent one is empty."""

        def parse(number: object, cell: Any) -> list[Any]:
            try:
                value = json.loads(cell.strip() or "[]") if isinstance(cell, str) else cell
            except (ValueError, RecursionError):
                value = cell
            if isinstance(value, list | np.ndarray):
                return list(value)
            if pd.isna(value) is True:
                return []
            raise self.error(number, name, f'{cell!r:.80} is not a list such as ["a", "b"] or [1, 2]')

        cells = self.frame[name] if name in self.frame else self.text(name)
        return pd.Series([parse(*item) for item in cells.items()], index=cells.index, dtype=object)

    def _plain_numerals(self, text: pd.Series, name: str, whole: bool) -> pd.Series:
        """Without grouping, and with a decimal point. Which mark is which is decided for the column."""
        text = text.str.replace("(?:[ '\u2019\u00a0\u202f])(\\d{3})", r"\1", regex=True)
        has_comma = text.str.contains(",", regex=False)
        # Points that group thousands come with semicolons, or in a count.
        if not has_comma.any() and (self.delimiter in (",", None) or (self.delimiter != ";" and not whole)):
            return text
        as_point = text.str.fullmatch(r"[+-]?([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d*)?([eE][+-]?\d+)?")
        as_comma = text.str.fullmatch(r"[+-]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?([eE][+-]?\d+)?")
        pointed = text.str.replace(",", "")
        commaed = text.str.replace(".", "").str.replace(",", ".")
        only_point, only_comma = as_point & ~as_comma, as_comma & ~as_point
        if only_point.any():
            self.refuse(only_comma, name, "has a decimal comma, but other rows have a decimal point")
            return pointed.where(as_point, text)
        if only_comma.any():
            return commaed.where(as_comma, text)
        # Every mark is followed by exactly three digits. Only a count can settle that.
        marked = as_point & (pointed != commaed)
        if whole and not text[marked].str.endswith("000").all():
            return text.where(~marked, text.str.replace("[.,]", "", regex=True))
        self.refuse(
            marked, name, "could have a decimal mark or a thousands separator; save it without grouping"
        )
        return text
