"""One line of the check's output."""

from enum import StrEnum
from typing import NamedTuple


class Status(StrEnum):
    PASS = "PASS"
    FAIL = "FAIL"
    SKIP = "SKIP"
    """It could not be tried here."""
    NOTE = "NOTE"
    """It was measured, but its limit is a GPU's."""


class Verdict(NamedTuple):
    status: Status
    finding: str
    details: str | None = None
    """For the file alone: a traceback, or the output of the tests."""


def held_to_limit(is_met: bool, is_gpu: bool, finding: str) -> Verdict:
    """A CPU is shared with whatever else runs, so its speeds are given and not judged."""
    if not is_gpu:
        return Verdict(Status.NOTE, finding)
    return Verdict(Status.PASS if is_met else Status.FAIL, finding)
