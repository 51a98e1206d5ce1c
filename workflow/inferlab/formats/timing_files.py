"""Which files of a folder hold timings. Light enough to import while the workflow is parsed."""

import re
from pathlib import Path

from inferlab.errors import InputError

SUFFIXES = (".csv", ".tsv", ".parquet", ".json", ".jsonl")
ROLE_OF_PREFIX = {
    "attention": "attention",
    "skew": "skew",
    "dense": "dense",
    "per_sequence": "per_sequence",
    "mlp": "mlp",
    "linear_op": "mlp",
    "moe": "moe",
    "windowed": "windowed",
}
# Written beside the tables, by inferlab and by LLMServingSim.
NOT_TIMINGS = ("_samples", "_vidur", "_fit")
ORIGIN_NAMES = ("meta.json", "meta.yaml")
WHOLE_STEPS = "steps.parquet"


def role_of(file: Path) -> str | None:
    stem = file.stem.lower()
    if file.name.lower() in ORIGIN_NAMES:
        return "origin"
    if file.name == WHOLE_STEPS:
        return "steps"
    if file.suffix.lower() not in SUFFIXES or stem.endswith(NOT_TIMINGS):
        return None
    return next((role for prefix, role in ROLE_OF_PREFIX.items() if stem.startswith(prefix)), None)


def degree_of_folder(folder: Path) -> int | None:
    named = re.fullmatch(r"tp(\d+)", folder.name.lower())
    return int(named[1]) if named else None


def timing_files(path: str) -> list[str]:
    """A file is read alone. A folder gives its tables, those of its `tpN` folders, and what names its model."""
    if Path(path).is_file():
        return [path]
    if not Path(path).is_dir():
        raise InputError(f"{path} does not exist.")
    files = sorted(file for file in (*Path(path).glob("*"), *Path(path).glob("[tT][pP]*/*")) if role_of(file))
    if not any(role_of(file) == "attention" for file in files):
        raise InputError(
            f"{path} has an unknown format: expected Vidur's or Frontier's attention*.csv, "
            "LLMServingSim's tpN/attention.csv, or inferlab's attention.parquet."
        )
    if degree_of_folder(Path(path)):
        files += [file for file in sorted(Path(path).parent.glob("*")) if role_of(file) == "origin"]
    return [str(file) for file in files]


def ignored_copies(path: str) -> list[str]:
    """The files of a folder that are named like a table of timings, and are not read."""
    read = set(map(Path, timing_files(path)))
    if Path(path).is_file():
        return []
    return [
        str(file.relative_to(path))
        for file in sorted((*Path(path).glob("*"), *Path(path).glob("[tT][pP]*/*")))
        if file not in read and any(other.name.lower() in file.name.lower() for other in read)
    ]
