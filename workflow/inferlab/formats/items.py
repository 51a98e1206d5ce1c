"""Multiple-choice items."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from string import ascii_lowercase, ascii_uppercase
from typing import NamedTuple

import pandas as pd

from inferlab.formats.layouts import Kind, Layout, Table, to_state
from inferlab.formats.settings import FileLayout

MAX_ITEMS, MAX_OPTIONS = 1_000_000, 20  # servers give at most 20 logprobs
FROM_0 = FileLayout(label_base=0)


def _layout(name: str, text: str, options: str | tuple[str, ...], label: str, **more: str) -> Layout:
    return Layout(name, {"text": text, "options": options, "label": label} | more)


def _as_mmlu_has_them(cells: Sequence[str]) -> list[str] | None:
    """MMLU's own files have no header: a question, its options, and the right one's letter."""
    letters = list(ascii_lowercase[: max(0, len(cells) - 2)])
    is_item = 2 <= len(letters) <= 10 and cells[-1].strip().lower() in letters
    return ["question", *letters, "answer"] if is_item else None


OWN = _layout("inferlab", "text", "options", "label")
ITEMS = Kind(
    needed=("text", "options", "label"),
    layouts=(
        OWN,
        replace(
            _layout("COPA", "premise", ("choice1", "choice2"), "label", asks_for="question"),
            conventions=FROM_0,
        ),
        _layout("ARC", "question", "choices.text", "answerkey", option_labels="choices.label"),
        _layout(
            "ARC's release",
            "question.stem",
            "question.choices.text",
            "answerkey",
            option_labels="question.choices.label",
        ),
        replace(_layout("MMLU", "question", "choices", "answer", subject="subject"), conventions=FROM_0),
        _layout("Choices", "question", "choices", "answer"),
        _layout("MMLU-Pro", "question", "options", "answer"),
        *(
            _layout("Lettered columns", "question", tuple(ascii_lowercase[:count]), "answer")
            for count in range(10, 1, -1)
        ),
    ),
    optional={
        "id": ("id", "idx", "question_id"),
        "option_labels": (),
        "context": ("context", "passage", "article"),
    },
    max_rows=MAX_ITEMS,
    unheaded=_as_mmlu_has_them,
    keeps_numerals=True,
)


class Item(NamedTuple):
    id: str
    """Not unique in real files: an item is known by its position."""
    text: str
    options: list[str]
    label: int


def _as_typed(option: object) -> str:
    return str(option).lower() if isinstance(option, bool) else str(option)


def _options(table: Table) -> pd.Series:
    rows, columns = table.rows, table.layout.columns["options"]
    if isinstance(columns, str):
        options = rows.lists(columns)
        is_plain = options.map(lambda values: all(isinstance(each, str | int | float) for each in values))
        counted = options.map(len).between(2, MAX_OPTIONS)
        rows.refuse(~(is_plain & counted), columns, f"is not a list of 2 to {MAX_OPTIONS} texts")
        return options.map(lambda values: list(map(_as_typed, values)))
    cells = pd.DataFrame({name: rows.text(name, required=place < 2) for place, name in enumerate(columns)})
    for name, following in pairwise(columns):  # an item may have fewer options, but none is skipped
        rows.refuse((cells[name] == "") & (cells[following] != ""), name, "")
    return pd.Series([list(filter(None, own)) for own in cells.to_numpy()], cells.index)


def _base(table: Table, numbers: pd.Series, counts: pd.Series) -> int:
    """The number of an item's first option."""
    if table.stated.label_base is not None:
        return table.stated.label_base
    if numbers.isna().all() or (numbers == 0).any():
        return 0
    if (numbers == counts).any():
        return 1
    if table.layout.conventions.label_base is not None:
        return table.layout.conventions.label_base
    table.rows.refuse(numbers > counts, table.column("label"), "is beyond the item's options")
    row = numbers.first_valid_index()
    problem = f"the labels could count from 0 or from 1. To say which, {to_state(label_base='0 or 1')}"
    raise table.rows.error(row, table.column("label"), problem)


def _by_position_or_text(table: Table, text: pd.Series, counts: pd.Series, by_text: pd.Series) -> pd.Series:
    """One reading holds for the whole column."""
    plain = text.str.upper().str.replace(r"([.,]0+)?(E\+0+)?$", "", regex=True)
    numbers = plain.where(plain.str.fullmatch(r"[0-9]{1,9}")).astype(float)
    letters = plain.map({letter: place for place, letter in enumerate(ascii_uppercase)})
    if by_text.notna().all() and table.stated.label_base is None:
        if not ((letters < counts) | (numbers <= counts)).all():
            return by_text
        is_usually_a_position = (
            table.layout.name == OWN.name or table.layout.conventions.label_base is not None
        )
        if not is_usually_a_position and not letters.equals(by_text):
            as_text = to_state(columns={"option_labels": table.layout.columns["options"]})
            problem = (
                f"the labels could be the options' texts or their places. For texts, {as_text}; for places, "
                "give label_base"
            )
            raise table.rows.error(text.index[0], table.column("label"), problem)
    return letters.fillna(numbers - _base(table, numbers, counts))


def _labels(table: Table, options: pd.Series) -> pd.Series:
    """From 0. A file gives an option's own label, its letter, its number or its text."""
    rows, column, counts = table.rows, table.column("label"), options.map(len)
    text = rows.text(column, required=True)

    def place_in(lists: pd.Series) -> pd.Series:
        names = lists.map(lambda values: [str(each).strip().upper() for each in values])
        places = [
            own.index(each) if own.count(each) == 1 else None
            for own, each in zip(names, text.str.upper(), strict=True)
        ]
        return pd.Series(places, text.index, dtype=float)

    if table.has("option_labels"):
        is_by_text = table.layout.columns["option_labels"] == table.layout.columns["options"]
        labels = place_in(options if is_by_text else rows.lists(table.column("option_labels")))
    else:
        labels = _by_position_or_text(table, text, counts, place_in(options))
    rows.refuse(
        ~((labels >= 0) & (labels < counts)), column, "is not the letter, the number or the text of an option"
    )
    return labels


def read_items(path: str | Path, limit: int | None = None, stated: FileLayout | None = None) -> list[Item]:
    table = ITEMS.read(path, stated)
    rows, options = table.rows, _options(table)
    ids, texts = rows.text(table.column("id")), rows.text(table.column("text"), required=True)
    if table.has("asks_for"):
        texts = texts + " What is the " + rows.text(table.column("asks_for"), required=True) + "?"
    if table.has("context") and (table.layout.name != OWN.name or "context" in table.stated.columns):
        texts = (rows.text(table.column("context")) + "\n\n" + texts).str.strip()
    return [
        Item(name, text, choices, int(label))
        for name, text, choices, label in zip(ids, texts, options, _labels(table, options), strict=True)
    ][:limit]
