"""The names of a table's columns."""

import re
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from inferlab.errors import InputError

Source = Path | str
"""What a message calls a table: its file, or `FRAME`."""
FRAME = "the DataFrame"
RUN_TOGETHER = {"context_tokens": "contexttokens", "generated_tokens": "generatedtokens"}  # as Azure has them


class Wanted(NamedTuple):
    """A table must have all the columns of at least one of the `choices`."""

    choices: Sequence[Collection[str]]
    advice: Callable[[Sequence[str]], str] | None = None
    """What to do about a table that has those columns instead."""
    unheaded: Callable[[Sequence[str]], Sequence[str] | None] | None = None
    """The columns of a table with no header that starts with this row, if such a table is known."""
    keeps_numerals: bool = False
    """Whether a number in JSON is wanted as it was typed, which takes longer to read."""

    def is_met_by(self, names: Collection[str]) -> bool:
        return any(set(choice) <= set(names) for choice in self.choices)

    def refusal(self, path: Source, found: Sequence[str]) -> InputError:
        closest = max(self.choices, key=lambda choice: len(set(choice) & set(found)) / len(choice))
        cause = "has no layout that inferlab knows"
        if set(closest) & set(found) or not self.advice:
            cause = (
                f"lacks the column {', '.join(name for name in dict.fromkeys(closest) if name not in found)}"
            )
        advice = f" {self.advice(found)}" if self.advice else ""
        return InputError(f"{path} {cause}. It has: {', '.join(filter(None, found))[:600]}.{advice}")


@lru_cache(maxsize=4096, typed=True)  # every row of a log has the same keys
def column_name(header: object) -> str:
    name = re.sub(r"[\s-]+", "_", str(header).strip().lower())
    return RUN_TOGETHER.get(name, name)


def column_names(path: Source, headers: Collection[object], where: str) -> list[str]:
    names = [column_name(header) for header in headers]
    if len(set(names)) < len(names) and (twice := [name for name in names if name and names.count(name) > 1]):
        raise InputError(f"{path}, {where}: {twice[0]} appears twice.")
    return names
