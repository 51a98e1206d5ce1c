"""Finished cells of a long job, kept on disk so that a rerun skips them."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from tqdm import tqdm

T = TypeVar("T")
Rows = list[dict[str, Any]]


class Journal:
    """JSON Lines: the key, then a line a cell. A journal with another key is started afresh.

    Without a path the cells are kept in memory only.
    """

    def __init__(self, path: Path | None = None, key: str = "") -> None:
        self.path = path
        self._cells: dict[str, Rows] = {}
        if path is None:
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        # Whatever follows the last newline is a line that a crash cut short.
        lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
        if lines[:1] == [key.encode()]:
            self._cells = dict(json.loads(line) for line in lines[1:])
            os.truncate(path, sum(len(line) + 1 for line in lines))
        else:
            path.write_text(key + "\n")

    def __len__(self) -> int:
        return len(self._cells)

    def __contains__(self, cell: object) -> bool:
        return json.dumps(cell) in self._cells

    def __getitem__(self, cell: object) -> Rows:
        return self._cells[json.dumps(cell)]

    def record(self, cell: object, rows: Rows) -> None:
        name = json.dumps(cell)
        line = json.dumps([name, rows])
        if self.path is not None:
            with open(self.path, "a") as file:
                file.write(line + "\n")
        # Through JSON, so that fresh and resumed rows are alike.
        self._cells[name] = json.loads(line)[1]

    def once(self, cell: object, measure: Callable[[], Rows]) -> Rows:
        """The cell's rows, measured only if no earlier attempt finished them."""
        if cell not in self:
            self.record(cell, measure())
        return self[cell]


def progress(items: Iterable[T], label: str, total: int | None = None) -> Iterator[T]:
    """A bar on a terminal, and a line now and then in a cluster's log."""
    yield from tqdm(items, desc=label, total=total, mininterval=1 if os.isatty(2) else 20)
