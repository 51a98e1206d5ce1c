"""Whether a table is what today's settings, code and inputs would make."""

import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from inferlab.records.files import replacing, sha256
from inferlab.records.fingerprint import code_fingerprint, summarize_source
from inferlab.records.stamp import canonical_json, is_intact, read_stamp


def _stamp_essentials(path: str) -> list[Any] | None:
    stamp = read_stamp(path)
    if stamp is None or not is_intact(path, stamp):
        return None
    return [canonical_json(stamp["spec"]), stamp["code"], [each["sha256"] for each in stamp["inputs"]]]


class Freshness:
    """What is read from a file is remembered until the file changes, so a run with no work is quick."""

    def __init__(self, memo: Path) -> None:
        self._path, self._changed = memo, False
        self._memo: dict[str, list[Any]] = {}
        with suppress(OSError, ValueError):
            self._memo = json.loads(memo.read_bytes())

    def _remembered(self, read: Callable[[str], Any], path: str) -> Any:
        status, key = os.stat(path), f"{read.__name__}:{path}"
        # Unlike the modification time, the change time cannot be set back by a copy.
        version = [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
        if self._memo.get(key, [None])[0] != version:
            self._memo[key], self._changed = [version, read(path)], True
        return self._memo[key][1]

    def save(self) -> None:
        if self._changed:
            with suppress(OSError), replacing(self._path) as scratch:
                scratch.write_text(json.dumps(self._memo))

    def code(self, script: Path) -> str:
        return code_fingerprint(script, lambda path: self._remembered(summarize_source, path))

    def why_stale(self, table: str, spec: str, code: str, inputs: Sequence[str]) -> str | None:
        stamped = self._remembered(_stamp_essentials, table)
        if stamped is None:
            return "it was edited or damaged"
        if missing := [path for path in inputs if not os.path.isfile(path)]:
            return f"{missing[0]} is missing"
        today = [spec, code, [self._remembered(sha256, path) for path in dict.fromkeys(inputs)]]
        names = ("settings", "code", "inputs")
        changed = [name for name, then, now in zip(names, stamped, today, strict=True) if then != now]
        return f"its {' and '.join(changed)} changed" if changed else None
