"""Whether a table is what today's settings, code and inputs would make."""

import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Any

from inferlab.pipeline.measurements import PROTECTED_RULES
from inferlab.records.files import replacing, sha256
from inferlab.records.fingerprint import code_fingerprint, summarize_source
from inferlab.records.stamp import canonical_json, is_intact, read_stamp
from inferlab.workflow_root import WORKFLOW_ROOT


class Staleness(StrEnum):
    DAMAGED = "it was edited or damaged"
    PAGES = "a page or a figure of the report was edited or is missing"
    SETTINGS = "its settings changed"
    CODE = "its code changed"
    INPUTS = "an input changed or is missing"


def _deciding(spec: dict[str, Any]) -> str:
    # An adaptive profile stops at the gate's limit, but another limit makes none of its times wrong.
    ignored = "gate_mape_pct" if "budget_s" in spec else None
    return canonical_json({name: value for name, value in spec.items() if name != ignored})


def _stamp_essentials(path: str) -> list[Any] | None:
    stamp = read_stamp(path)
    if stamp is None or not is_intact(path, stamp):
        return None
    return [_deciding(stamp["spec"]), stamp["code"], [each["sha256"] for each in stamp["inputs"]]]


def _stamped_outputs(path: str) -> list[dict[str, str]]:
    """The report's pages and figures, which have no stamp of their own."""
    return list((read_stamp(path) or {}).get("outputs", []))


class Freshness:
    """What is read from a file is remembered until the file changes, so a run with no work is quick."""

    def __init__(self, memo: Path) -> None:
        self._path, self._changed = memo, False
        self._memo: dict[str, list[Any]] = {}
        with suppress(OSError, ValueError):
            self._memo = json.loads(memo.read_bytes())
        self._summary = cache(lambda path: self._remembered(summarize_source, path))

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

    def code(self, script: str) -> str:
        """A script is named after its rule."""
        measures = script.removesuffix("_remotely") in PROTECTED_RULES
        return code_fingerprint(WORKFLOW_ROOT / f"scripts/{script}.py", self._summary, measures=measures)

    def _sha256(self, path: str) -> str | None:
        return self._remembered(sha256, path) if os.path.isfile(path) else None

    def staleness(self, table: str, spec: str, code: str, inputs: Sequence[str]) -> list[Staleness]:
        stamped = self._remembered(_stamp_essentials, table)
        if stamped is None:
            return [Staleness.DAMAGED]
        if any(
            self._sha256(each["path"]) != each["sha256"] for each in self._remembered(_stamped_outputs, table)
        ):
            return [Staleness.PAGES]
        hashes = list(map(self._sha256, dict.fromkeys(inputs)))
        today = {
            Staleness.SETTINGS: _deciding(json.loads(spec)),
            Staleness.CODE: code,
            Staleness.INPUTS: hashes,
        }
        return [cause for (cause, now), then in zip(today.items(), stamped, strict=True) if then != now]
