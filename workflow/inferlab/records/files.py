"""Hashing files, and replacing them in one step."""

import glob
import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

Paths = Mapping[str, str | Sequence[str]]
"""A job's inputs, by name."""
DUE = "due"
"""The input by which Snakemake learns that a job's tables are stale. No job reads it."""


def paths_of(named: Paths) -> list[str]:
    """Each once."""
    lists = ([paths] if isinstance(paths, str) else paths for paths in named.values())
    return list(dict.fromkeys(str(path) for paths in lists for path in paths))


def sha256(path: str | Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` once it is whole, so no crash leaves half a file."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    for left_by_a_kill in path.parent.glob(f".{glob.escape(path.name)}.*.partial"):
        left_by_a_kill.unlink(missing_ok=True)
    scratch = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield scratch
        with open(scratch, "rb") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
