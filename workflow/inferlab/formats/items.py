"""Multiple-choice items: inferlab's own columns, or COPA's."""

from pathlib import Path
from string import ascii_uppercase
from typing import NamedTuple

import pandas as pd

from inferlab.errors import InputError
from inferlab.formats.rows import read_rows

MAX_ITEMS, MAX_OPTIONS = 1_000_000, 20  # servers give at most 20 logprobs
OWN, COPA = ("id", "text", "options", "label"), ("premise", "choice1", "choice2", "question", "label")


class Item(NamedTuple):
    id: str
    """Not unique in real files: an item is known by its position."""
    text: str
    options: list[str]
    label: int


def read_items(path: str | Path, limit: int | None = None) -> list[Item]:
    rows = read_rows(path, [OWN, COPA])
    if len(rows) > MAX_ITEMS:
        raise InputError(f"{path} has {len(rows)} items, and the limit is {MAX_ITEMS}.")
    if rows.has(*OWN):
        ids, texts, options = rows.text("id"), rows.text("text", required=True), rows.lists("options")
        is_plain = options.map(lambda values: all(isinstance(each, str | int | float) for each in values))
        counted = options.map(len).between(2, MAX_OPTIONS)
        rows.refuse(~(is_plain & counted), "options", f"is not a list of 2 to {MAX_OPTIONS} texts")
    else:
        premise, first, second, question = (rows.text(name, required=True) for name in COPA[:4])
        ids, texts = rows.text("idx"), premise + " What is the " + question + "?"
        options = pd.Series(map(list, zip(first, second, strict=True)), index=first.index)
    spellings = {text: index for index, letter in enumerate(ascii_uppercase) for text in (letter, f"{index}")}
    labels = (
        rows.text("label", required=True)
        .str.upper()
        .str.replace(r"([.,]0+)?(E\+0+)?$", "", regex=True)
        .map(spellings)
    )
    rows.refuse(~(labels < options.map(len)), "label", "is neither an option's letter nor its index from 0")
    return [
        Item(name, text, [str(each) for each in choices], int(label))
        for name, text, choices, label in zip(ids, texts, options, labels, strict=True)
    ][:limit]
