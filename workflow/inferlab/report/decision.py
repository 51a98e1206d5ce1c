"""An answer, with all that a reader needs to weigh it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from inferlab.records.stamp import Stamp
from inferlab.report.text import code, listed, short_path

OWN_TRAFFIC = {
    "log.parquet": "its logged traffic",
    **dict.fromkeys(("traffic.parquet", "day.parquet"), "the traffic that its metrics show"),
}


class Subject(NamedTuple):
    """What a decision holds for, in Markdown."""

    model: str
    hardware: str
    workload: str


class Origin(StrEnum):
    MEASURED = "Measured"
    ESTIMATED = "Estimated"
    BOTH = "Partly measured, partly estimated"


class Brief(NamedTuple):
    """A decision on the first page, for a reader who sees nothing else."""

    sentence: str
    """With its number and that number's interval."""
    origin: Origin
    doubt: str = ""
    """One short sentence, beside the weaknesses in bold."""
    paste: str = ""
    """The flags or fields to use."""


@dataclass(frozen=True, kw_only=True)
class Decision:
    """Its texts are Markdown, in full sentences. No field has a default, so none can be forgotten."""

    question: str
    subject: Subject
    brief: Brief
    answer: str
    evidence: Sequence[str]
    weaknesses: Sequence[str]
    """A grave one has its gist in bold, which puts that on the first page."""
    rests_on: Sequence[str]
    """Tables, such as `replay/cells`. What is amiss with a measurement below them weakens the decision too."""


def gist(weakness: str) -> str | None:
    found = re.match(r"(On `.*?`: )?\*\*(.+?)[.:,]?\*\*", weakness)
    return found and f"{found[1] or ''}{found[2]}."


def _device(device: Stamp) -> str:
    if device["device"] == "server":
        return f"a {code(device['name'].partition(' serving ')[0])} server"
    return code(device["name"])


def subject_of(stamp: Stamp, workload: str) -> Subject:
    """With the models and the devices that a table comes from."""
    devices = stamp["measured_on"]
    # Beside a server, the stamp's models only lent their tokenizer.
    served = [each["name"].partition(" serving ")[2] for each in devices if each["device"] == "server"]
    models = listed(code(short_path(name)) for name in served or stamp["models"])
    is_logged = any(each["device"] == "log" for each in devices)
    return Subject(
        model=models or ("The server's model" if is_logged else "A model that is not named"),
        hardware=listed(map(_device, devices)) or "a device that is not named",
        workload=workload,
    )


def files_of(stamp: Stamp, otherwise: str) -> str:
    """The user's own files that a job read."""
    paths = [each["path"] for each in stamp["inputs"] if not each["path"].startswith("results/")]
    return listed(code(short_path(path)) for path in paths) or otherwise


def traffic_of(stamp: Stamp, is_drawn: bool) -> str:
    """That a job replayed."""
    made = {
        each["path"].rpartition("/")[2] for each in stamp["inputs"] if each["path"].startswith("results/")
    }
    own = next(
        (words for table, words in OWN_TRAFFIC.items() if table in made), "the load that this study measured"
    )
    return files_of(stamp, "synthetic traffic" if is_drawn else own)
