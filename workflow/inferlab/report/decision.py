"""An answer, with all that a reader needs to weigh it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from inferlab.records.stamp import Stamp
from inferlab.report.text import code, short_path


class Subject(NamedTuple):
    """What a decision holds for, in Markdown."""

    model: str
    hardware: str
    workload: str


@dataclass(frozen=True, kw_only=True)
class Decision:
    """Its texts are Markdown, in full sentences. No field has a default, so none can be forgotten."""

    question: str
    subject: Subject
    answer: str
    evidence: Sequence[str]
    weaknesses: Sequence[str]
    rests_on: Sequence[str]
    """Tables, such as `replay/cells`. What is amiss with a measurement below them weakens the decision too."""


def subject_of(stamp: Stamp, workload: str) -> Subject:
    """With the models and the devices that a table comes from."""
    is_served = any(each["device"] == "server" for each in stamp["measured_on"])
    models = " and ".join(code(short_path(name)) for name in stamp["models"])
    devices = " and ".join(dict.fromkeys(code(each["name"]) for each in stamp["measured_on"]))
    is_logged = any(each["device"] == "log" for each in stamp["measured_on"])
    return Subject(
        model="the server's model"
        if is_served or (is_logged and not models)
        else models or "a model that is not named",
        hardware=devices or "a device that is not named",
        workload=workload,
    )


def files_of(stamp: Stamp, otherwise: str) -> str:
    """The user's own files that a job read."""
    paths = [each["path"] for each in stamp["inputs"] if not each["path"].startswith("results/")]
    return " and ".join(code(short_path(path)) for path in paths) or otherwise
