"""The rows that a spreadsheet puts below its data, such as Total or Average."""

import re
from dataclasses import replace

import pandas as pd

from inferlab.formats.cells import Rows

LABEL = re.compile(r"((grand|sub)[ -]?)?totals?|sum|average|mean|median", re.IGNORECASE)
MOST_CLOSING_ROWS = 8


def _is_summary(frame: pd.DataFrame, place: int) -> bool:
    """Its first filled cell is such a label, and is no value that the rows above it have in that column."""
    for column, cell in enumerate(frame.iloc[place]):
        if pd.notna(cell) and (text := str(cell).strip()):
            is_label = LABEL.fullmatch(text.rstrip(": "))
            return bool(is_label) and not frame.iloc[:place, column].eq(cell).any()
    return False


def without_totals(rows: Rows) -> Rows:
    end = len(rows)
    while end > max(0, len(rows) - MOST_CLOSING_ROWS) and _is_summary(rows.frame, end - 1):
        end -= 1
    return rows if end == len(rows) else replace(rows, frame=rows.frame.iloc[:end])
