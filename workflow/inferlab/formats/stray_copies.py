"""A second file of the same timings, which would be pooled with the first and move every price."""

import re
from itertools import combinations
from pathlib import Path

import pandas as pd

from inferlab.errors import InputError

COPY_MARK = re.compile(r"(?<![a-z])(old|copy|kopie|copie|copia|bak|backup|orig|original)(?![a-z])|\(\d+\)")


def is_named_as_copy(file: Path) -> bool:
    return bool(COPY_MARK.search(file.stem.lower()))


def refuse_stray_copies(table: pd.DataFrame, shape_columns: list[str]) -> None:
    """`table` has each row's file in `path`, and no longer the rows that one file merely repeats of another."""
    points = {
        Path(path): set(rows[shape_columns].itertuples(index=False))
        for path, rows in table.groupby("path", sort=False)
    }
    for first, second in combinations(points, 2):
        shared = len(points[first] & points[second])
        if shared > min(len(points[first]), len(points[second])) / 2:
            raise InputError(
                f"{first} and {second} give different times for the same {shared} points, so one may be a "
                "stray copy. Move it out of the folder or, if both are to count, join them into one file."
            )
        original, copy = sorted((first, second), key=lambda path: len(path.stem))
        suffix = copy.stem.lower().removeprefix(original.stem.lower())
        if copy.parent == original.parent and suffix != copy.stem.lower() and COPY_MARK.search(suffix):
            raise InputError(
                f"{copy} is named like a stray copy of {original}, and holds other times. Move it out of "
                "the folder or, if both are to count, join them into one file."
            )
