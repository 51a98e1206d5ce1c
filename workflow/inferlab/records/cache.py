"""The user's cache of what is slow to work out, which all study folders and commands share."""

import json
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from inferlab.records.stamp import digest

CACHE_VARIABLE = "INFERLAB_CACHE"


def remembered(kind: str, key: object, work_out: Callable[[], Mapping[str, Any]]) -> dict[str, Any]:
    """`key` covers all that the result depends on. An entry that is damaged or half written fails its checksum."""
    path = Path(os.environ.get(CACHE_VARIABLE) or user_cache_path("inferlab"), kind, f"{digest(key)}.json")
    with suppress(OSError, ValueError, TypeError):
        checksum, fields = json.loads(path.read_bytes())
        if checksum == digest(fields):
            return dict(fields)
    fields = work_out()
    with suppress(OSError):  # a home that is read-only only costs time
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps([digest(fields), fields]))
    return dict(fields)
