"""Rewriting a folder that may also hold a user's files."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from inferlab.errors import InputError
from inferlab.records.files import replacing, sha256

RECORD = ".inferlab-manifests"
"""The hash of each file that was written, by which an edited one is known."""


def _recorded(folder: Path) -> dict[str, str]:
    """A record that cannot be read claims no file, and none claims one outside the folder."""
    try:
        record = dict(json.loads((folder / RECORD).read_bytes()))
        return {
            name: own for name, own in record.items() if folder.resolve() in (folder / name).resolve().parents
        }
    except (FileNotFoundError, ValueError, TypeError):
        return {}


def _write(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(text.encode())


def _rewrite(folder: Path, files: Mapping[str, str]) -> None:
    before = _recorded(folder)
    after = {name: hashlib.sha256(text.encode()).hexdigest() for name, text in files.items()}
    for name in before | after:
        path = folder / name
        if path.exists() and sha256(path) not in (before.get(name), after.get(name)):
            raise InputError(
                f"{path} was edited, or was not written by inferlab, so no manifest was written. Move it away, or "
                "choose another folder."
            )
    for name in before.keys() - after.keys():
        (folder / name).unlink(missing_ok=True)
        for parent in Path(name).parents[:-1]:
            with suppress(OSError):  # it holds other files
                (folder / parent).rmdir()
    for name, text in files.items():
        _write(folder / name, text)
    _write(folder / RECORD, json.dumps(after, indent=1))


def rewrite(folder: Path, files: Mapping[str, str]) -> None:
    """Afterwards it holds `files`, by their relative paths, and none of an earlier call."""
    try:
        _rewrite(folder, files)
    except OSError as error:
        raise InputError(f"The manifests cannot be written to {folder}: {error}") from error
