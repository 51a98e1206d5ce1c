"""Whether a table is what today's settings, code and inputs would make, by its stamp alone."""

from collections.abc import Sequence
from enum import StrEnum

from inferlab.records.memo import FileMemo
from inferlab.records.stamp import canonical_json


class Staleness(StrEnum):
    MISSING = "it is not there yet"
    DAMAGED = "it was edited or damaged"
    PAGES = "a page or a figure of the report was edited or is missing"
    SETTINGS = "its settings changed"
    INPUTS = "an input changed or is missing"
    CODE = "its code changed"
    MEASUREMENT = "it does not show the current measurement"


def staleness(table: str, spec: str, code: str, inputs: Sequence[str], memo: FileMemo) -> Staleness | None:
    """Of a table that exists. The code comes last: a new version mostly makes the same rows again."""
    if (stamp := memo.stamp(table)) is None:
        return Staleness.DAMAGED
    if any(memo.sha256(each["path"]) != each["sha256"] for each in stamp.get("outputs", [])):
        return Staleness.PAGES
    if canonical_json(stamp["spec"]) != spec:
        return Staleness.SETTINGS
    if {each["path"]: each["sha256"] for each in stamp["inputs"]} != {
        path: memo.sha256(path) for path in inputs
    }:
        return Staleness.INPUTS
    return Staleness.CODE if stamp["code"] != code else None
