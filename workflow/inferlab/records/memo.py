"""What was read from a file, remembered until the file changes, so that a run with no work is quick."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

from inferlab.records.files import replacing, sha256
from inferlab.records.stamp import Stamp, intact_stamp

T = TypeVar("T")


class FileMemo:
    """Without a path, nothing outlives the process."""

    def __init__(self, path: Path | None = None) -> None:
        self._path, self._changed = path, False
        self._known: dict[str, list[Any]] = {}
        if path:
            with suppress(OSError, ValueError):
                self._known = json.loads(path.read_bytes())

    def read(self, reader: Callable[..., T], path: str | Path, *arguments: str) -> T:
        status, name = os.stat(path), ":".join([reader.__name__, str(path), *arguments])
        # Unlike the modification time, the change time cannot be set back by a copy.
        version = [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
        if self._known.get(name, [None])[0] != version:
            self._known[name], self._changed = [version, reader(path, *arguments)], True
        return cast(T, self._known[name][1])

    def sha256(self, path: str | Path) -> str | None:
        return self.read(sha256, path) if os.path.isfile(path) else None

    def stamp(self, path: str | Path) -> Stamp | None:
        """None for a table that is missing, edited or damaged."""
        return self.read(intact_stamp, path) if os.path.isfile(path) else None

    def save(self) -> None:
        if self._path and self._changed:
            with suppress(OSError), replacing(self._path) as scratch:
                scratch.write_text(json.dumps(self._known))
