"""Prompt files: inferlab's own columns, or Spec-Bench's questions."""

from pathlib import Path
from typing import NamedTuple

from inferlab.errors import InputError
from inferlab.formats.rows import read_rows

MAX_PROMPTS = 100_000
OWN, SPEC_BENCH = ("id", "text"), ("question_id", "turns")


class Prompt(NamedTuple):
    id: str
    text: str
    category: str
    language: str


def read_prompts(path: str | Path, limit: int | None = None) -> list[Prompt]:
    """With a limit, that many prompts taken from each category in turn, in the file's order."""
    rows = read_rows(path, [OWN, SPEC_BENCH])
    if len(rows) > MAX_PROMPTS:
        raise InputError(f"{path} has {len(rows)} prompts, and the limit is {MAX_PROMPTS}.")
    if rows.has(*OWN):
        id_column, texts = "id", rows.text("text", required=True, strip=False)
        nested = rows.frame["text"].map(lambda cell: isinstance(cell, list | dict))
        rows.refuse(nested, "text", "is not text")
    else:
        id_column = "question_id"
        texts = rows.lists("turns").map(lambda turns: turns[0] if turns else None)
        rows.refuse(
            texts.map(lambda text: not isinstance(text, str) or not text), "turns", "has no first turn"
        )
    ids = rows.text(id_column, required=True)
    rows.refuse(ids.duplicated(), id_column, "is already the id of an earlier prompt")
    category = rows.text("category").str.lower().replace("", "uncategorised")
    language = rows.text("language").str.lower().replace("", "unstated")
    chosen = sorted(category.groupby(category).cumcount().sort_values(kind="stable").index[:limit])
    return [Prompt(ids[row], texts[row], category[row], language[row]) for row in chosen]
