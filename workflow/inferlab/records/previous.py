"""The copy of a measurement that is held while it is repeated, since Snakemake deletes a job's outputs first.

It comes back if the job fails, and it tells the job which device the table is from.
"""

import shutil
from pathlib import Path
from typing import Any

from inferlab.errors import InputError
from inferlab.records.files import replacing
from inferlab.records.stamp import read_stamp


def previous_of(table: str | Path) -> Path:
    return Path(table).with_name(f".{Path(table).stem}.previous")


def journal_of(table: str | Path) -> Path:
    return Path(table).with_name(f".{Path(table).stem}.journal")


def is_stored(table: str) -> bool:
    return Path(table).exists() or previous_of(table).exists()


def hold(table: str) -> None:
    if Path(table).exists():
        with replacing(previous_of(table)) as scratch:
            shutil.copy2(table, scratch)


def restore(table: str) -> None:
    """Put the copy back, unless a new table has taken its place."""
    previous = previous_of(table)
    if previous.exists() and not Path(table).exists():
        previous.replace(table)


def discard(table: str) -> None:
    previous_of(table).unlink(missing_ok=True)


def require_same_device(table: str, device: dict[str, Any]) -> None:
    """Of `device`, the kind and the name are compared, as far as it has them."""
    stamp = read_stamp(table) or read_stamp(previous_of(table))
    if stamp is None or not stamp["measured_on"]:
        return
    stored = stamp["measured_on"][-1]  # the others are inherited
    if not {stored["device"], device["device"]} <= {"cpu", "cuda"}:
        return  # a server is named in the config, so a change of it was asked for
    if any(stored[key] != device[key] for key in ("device", "name") if key in device):
        raise InputError(
            f"{table} was measured on {stored['name']}, and this run would replace it with a measurement "
            f"on {device.get('name', 'a GPU')}. If only inferlab's code has changed, keep it with "
            "`--config keep_measurements=true`; if a setting or an input has, undo that, or add the new "
            "device under `profiles`. To replace it, add `--config replace_measurements=true`."
        )
