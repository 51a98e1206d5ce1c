"""Finished cells of a long job, kept on disk so that a rerun skips them."""

import io
import json
import logging
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any, TypeVar

from tqdm import tqdm

from inferlab.records.events import JOBS_FOLLOWED, announce

T = TypeVar("T")
Rows = list[dict[str, Any]]


def _checksummed(content: bytes) -> bytes:
    return b"%08x %s\n" % (zlib.crc32(content), content)


def _content(line: bytes) -> bytes:
    return line.partition(b" ")[2].removesuffix(b"\n")


class Journal:
    """The key, then a line per cell: a checksum and JSON. A journal with another key is started afresh.

    Only the cells' offsets stay in memory. Without a path, nothing outlives the process.
    """

    def __init__(self, path: Path | None = None, key: str = "") -> None:
        self._path, self._memory = path, io.BytesIO()
        self._offsets: dict[str, int] = {}
        if path is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        header = key.encode() + b"\n"
        with self._open() as file:
            end = len(header)
            if file.readline() == header:
                for line in file:
                    if not line.endswith(b"\n"):  # a crash cut it short
                        break
                    if line == _checksummed(content := _content(line)):
                        self._offsets[json.loads(content)[0]] = end
                    else:
                        logging.getLogger("inferlab").warning("A damaged line of %s is not used.", path)
                    end += len(line)
            file.seek(0)
            file.write(header)
            file.truncate(end)

    def _open(self) -> Any:
        return nullcontext(self._memory) if self._path is None else self._path.open("r+b")

    def __len__(self) -> int:
        return len(self._offsets)

    def __contains__(self, cell: object) -> bool:
        return json.dumps(cell) in self._offsets

    def __getitem__(self, cell: object) -> Rows:
        with self._open() as file:
            file.seek(self._offsets[json.dumps(cell)])
            rows: Rows = json.loads(_content(file.readline()))[1]
        return rows

    def record(self, cell: object, rows: Rows) -> None:
        name = json.dumps(cell)
        with self._open() as file:
            offset = file.seek(0, os.SEEK_END)
            file.write(_checksummed(json.dumps([name, rows]).encode()))
        self._offsets[name] = offset

    def once(self, cell: object, measure: Callable[[], Rows]) -> Rows:
        """The cell's rows, measured only if no earlier attempt finished them."""
        if cell not in self:
            self.record(cell, measure())
        return self[cell]


class _AnnouncedBar(tqdm):  # type: ignore[type-arg]  # it is generic only in its stubs
    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        if msg == "":  # how tqdm clears a bar that is closed
            announce("phase ended", [os.getpid(), self.desc])
        else:
            announce("advanced", [os.getpid(), self.desc, self.n, self.total])


def progress_bar(label: str | None, total: int | None, items: Iterable[Any] | None = None) -> "tqdm[Any]":
    """A bar on a terminal, a line now and then in a cluster's log, and events for `inferlab run`."""
    if label and JOBS_FOLLOWED in os.environ:
        return _AnnouncedBar(items, desc=label, total=total, mininterval=2, miniters=1, leave=False)
    return tqdm(items, desc=label, total=total, mininterval=1 if os.isatty(2) else 20, disable=label is None)


def progress(items: Iterable[T], label: str, total: int | None = None) -> Iterator[T]:
    yield from progress_bar(label, total, items)
