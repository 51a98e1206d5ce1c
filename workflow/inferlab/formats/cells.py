"""Typed columns out of a user's rows. Every refusal names the file, the row and the field."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from inferlab.errors import InputError
from inferlab.formats.headers import Source
from inferlab.formats.nested import members, unpacked

FLAGS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "1,0"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0", "0.0", "0,0", "", "nan"), False
)
ABSENT = ("", "nan", "na", "n/a", "null", "none", "-", "\\n")  # the last as databases export a null
LARGEST_COUNT = 10**12
NUMERAL = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"


def _floats(cells: pd.Series) -> pd.Series:
    return pa.array(cells).cast(pa.float64(), safe=False).to_pandas().set_axis(cells.index)


def _inferred(cells: pd.Series) -> pd.Series:
    """Python's numbers as NumPy's, also where None stands among them."""
    return cells.where(cells.notna(), np.nan).infer_objects() if cells.dtype == object else cells


def _in_words(cell: object) -> str:
    return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)


def _is_no_text(cell: object) -> bool:
    if isinstance(cell, bytes):
        return _in_words(cell).encode() != cell
    return isinstance(cell, list | dict | np.ndarray)


@dataclass(frozen=True)
class Rows:
    path: Source
    frame: pd.DataFrame
    """Indexed by line or row number, with column names in lower case."""
    unit: str
    delimiter: str | None = None
    unread: tuple[str, ...] = ()
    """The file's other columns."""

    def __len__(self) -> int:
        return len(self.frame)

    def has(self, *names: str) -> bool:
        return all(name in self.frame for name in names)

    def where(self, mask: pd.Series) -> "Rows":
        return self if mask.all() else replace(self, frame=self.frame[mask])

    def at(self, number: Any) -> "Rows":
        return replace(self, frame=self.frame.loc[[number]])

    def first(self) -> "Rows":
        return replace(self, frame=self.frame.take([0]))

    def holds(self, name: str, kinds: str) -> bool:
        """Whether the column has one of these kinds of NumPy's, so that it need not be read as text."""
        return name in self.frame and self.frame[name].dtype.kind in kinds

    def error(self, number: object, name: str, problem: str) -> InputError:
        return InputError(f"{self.path}, {self.unit} {number}, {name}: {problem}.")

    def refuse(self, bad: pd.Series, name: str, problem: str) -> None:
        """Raise for the first row that is marked bad."""
        if bad.any():
            number = bad.idxmax()
            value = self.at(number).shown(name).iloc[0]
            raise self.error(number, name, f"{value!r:.80} {problem}" if value else "is empty")

    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.frame.columns, *self.unread]))

    def with_members(self, names: Collection[str]) -> "Rows":
        """With a column for each name such as `body.messages`, if any row has that."""
        found = {}
        for (
            first
        ) in self.frame.columns:  # whose name may have points too, where a table was flattened in part
            inner = (name for name in names if name.startswith(f"{first}.") and name not in self.frame)
            if not (paths := [name.removeprefix(f"{first}.") for name in inner]):
                continue
            for path, cells in members(self.frame[first].tolist(), paths).items():
                if (values := pd.Series(cells, self.frame.index, dtype=object)).notna().any():
                    found[f"{first}.{path}"] = values
        return replace(self, frame=self.frame.assign(**found)) if found else self

    def shown(self, name: str) -> pd.Series:
        """Whatever the cells hold, in words. They are empty where the cell or the whole column is absent."""
        return self._strings(name).str.strip()

    def says(self, name: str, test: Callable[[pd.Series], pd.Series]) -> pd.Series:
        """The test of each cell's words in lower case. Equal cells are put in words once."""
        if name not in self.frame:
            return pd.Series(test(pd.Series([""])).iloc[0], self.frame.index)
        cells = self._strings(name) if self.frame[name].dtype == object else self.frame[name]
        places, distinct = pd.factorize(cells, use_na_sentinel=False)
        words = replace(self, frame=pd.DataFrame({name: distinct})).shown(name).str.lower()
        return pd.Series(test(words).to_numpy(bool)[places], self.frame.index)

    def filled(self, name: str) -> pd.Series:
        if self.holds(name, "iufmM"):
            return self.frame[name].notna()
        return self.says(name, lambda words: ~words.isin(ABSENT))

    def _strings(self, name: str) -> pd.Series:
        if name not in self.frame:
            return pd.Series("", index=self.frame.index, dtype="str")
        cells = self.frame[name]
        if pd.api.types.infer_dtype(cells) == "string" or cells.isna().all():
            return cells.astype("str").fillna("")
        return cells.astype(object).where(cells.notna(), "").map(_in_words).astype("str")

    def text(self, name: str, required: bool = False, strip: bool = True) -> pd.Series:
        if name not in self.frame and required and len(self):
            raise InputError(f"{self.path} lacks the column {name}.")
        if name in self.frame and self.frame[name].dtype == object:
            self.refuse(self.frame[name].map(_is_no_text), name, "is not text")
        values = self._strings(name)
        stripped = values.str.strip()
        if required:
            self.refuse(stripped == "", name, "")
        return (stripped if strip else values).astype(object)

    def flags(self, name: str) -> pd.Series:
        """A blank is false."""
        values = self.text(name).str.lower().map(FLAGS)
        self.refuse(values.isna(), name, "is neither true nor false")
        return values.astype(bool)

    def numbers(self, name: str, required: bool = True, whole: bool = False) -> pd.Series:
        """Floats, NaN where an optional value is absent."""
        cells = _inferred(self.frame[name]) if self.has(name) else None
        if cells is not None and cells.dtype.kind in "iuf":
            values = cells.astype("float64").rename(None)
            if not np.isfinite(values.to_numpy()).all():
                self.refuse(values.isna() & required, name, "is not a number")
                self.refuse(np.isinf(values), name, "is not a number")
            return values
        if cells is not None and self._is_plain_text(cells, whole):
            with suppress(pa.ArrowInvalid):  # most columns need no cleaning, which takes far longer
                if np.isfinite(values := _floats(cells)).all():
                    return values
        text = self.text(name, required).astype("str")
        absent = text.str.lower().isin(ABSENT) & (not required)
        numerals = self._plain_numerals(text, name, whole)
        values = _floats(numerals.where(numerals.str.fullmatch(NUMERAL)))
        self.refuse(~np.isfinite(values) & ~absent, name, "is not a number")
        return values

    def counts(self, name: str, least: int = 0) -> pd.Series:
        if len(self) and self.has(name) and (cells := self.frame[name]).dtype == np.int64:
            plain = cells.to_numpy()
            if plain.min() >= least and plain.max() <= LARGEST_COUNT:
                return cells.rename(None)
        values = self.numbers(name, whole=True)
        self.refuse(np.floor(values) != values, name, "is not a whole number")
        self.refuse(values < least, name, f"is below {least}")
        self.refuse(values > LARGEST_COUNT, name, "is too large")
        return values.astype("int64")

    def durations(self, name: str) -> pd.Series:
        values = self.numbers(name)
        self.refuse(values <= 0, name, "is not a positive time")
        return values

    def lists(self, name: str, absent_is_empty: bool = True) -> pd.Series:
        """Or else an absent one is None."""

        def parse(number: object, cell: Any) -> list[Any] | None:
            if isinstance(value := unpacked(cell), list):
                return value
            if pd.isna(value) is True or str(value).strip().lower() in ABSENT:
                return [] if absent_is_empty else None
            raise self.error(number, name, f'{cell!r:.80} is not a list such as ["a", "b"] or [1, 2]')

        cells = self.frame[name] if name in self.frame else self.text(name)
        return pd.Series([parse(*item) for item in cells.items()], index=cells.index, dtype=object)

    def _may_group_by_points(self, whole: bool) -> bool:
        """Points that group thousands come with semicolons, or in a count."""
        return self.delimiter == ";" or (whole and self.delimiter not in (",", None))

    def _is_plain_text(self, cells: pd.Series, whole: bool) -> bool:
        """Whether the cells are text in which a point can only be a decimal point."""
        return isinstance(cells.dtype, pd.StringDtype) and not (
            self._may_group_by_points(whole) and cells.str.contains(".", regex=False).any()
        )

    def _plain_numerals(self, text: pd.Series, name: str, whole: bool) -> pd.Series:
        """Without grouping, and with a decimal point. Which mark is which is decided for the column."""
        text = text.str.replace("(?:[ '\u2019\u00a0\u202f])(\\d{3})", r"\1", regex=True)
        has_comma = text.str.contains(",", regex=False)
        if not has_comma.any() and not self._may_group_by_points(whole):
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
