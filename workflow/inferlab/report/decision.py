"""An answer, with all that a reader needs to weigh it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum, StrEnum
from pathlib import PurePath
from typing import Any, NamedTuple

from inferlab.records.stamp import Stamp
from inferlab.report.text import code, listed, model_name

OWN_TRAFFIC = {
    "log.parquet": "its logged traffic",
    **dict.fromkeys(("traffic.parquet", "day.parquet"), "the traffic that its metrics show"),
}


class Subject(NamedTuple):
    """What a decision holds for, in Markdown."""

    model: str
    hardware: str
    workload: str

    def system(self) -> str:
        """A log need not say which model it is of."""
        return " on ".join(filter(None, [self.model, self.hardware])) or "an unnamed model and device"


class Origin(StrEnum):
    MEASURED = "Measured"
    ESTIMATED = "Estimated"
    BOTH = "Partly measured, partly estimated"


class Rank(IntEnum):
    """Where a decision stands on the first page. The first of the lowest rank is the page's verdict."""

    URGENT = 0
    """Something fails today."""
    ORDER = 1
    """What to buy or to run."""
    USUAL = 2
    DETAIL = 3
    """Off the first page, because another decision's table has it."""


class Table(NamedTuple):
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]


class Brief(NamedTuple):
    """A decision on the first page, for a reader who sees nothing else. It holds no path and no config key."""

    sentence: str
    """With its number and that number's interval. It stands alone, and under the verdict."""
    origin: Origin
    verdict: str
    """What to do, in a few words and with no full stop: "Order 24 H100 SXM GPUs"."""
    doubt: str = ""
    """One short sentence, beside the grave weaknesses."""
    paste: str = ""
    """The flags or fields to use."""
    rank: Rank = Rank.USUAL
    objectives: Mapping[str, Any] | None = None
    """Dumped `Objectives`. The page states them once, so the sentence need only say "the SLOs"."""
    table: Table | None = None
    """The options or the scenarios, shown under the verdict."""
    figure: str = ""
    """The name of one of its section's figures, shown under the verdict. By default the first."""


class Grave(NamedTuple):
    """A weakness that could overturn a decision. Its gist goes on the first page."""

    gist: str
    """A sentence without its full stop."""
    rest: str = "."
    """How the text goes on, from its punctuation."""

    def __str__(self) -> str:
        return f"**{self.gist}**{self.rest}"


Weakness = str | Grave


@dataclass(frozen=True, kw_only=True)
class Decision:
    """Its texts are Markdown, in full sentences. No field has a default, so none can be forgotten."""

    question: str
    subject: Subject
    brief: Brief
    answer: str
    evidence: Sequence[str]
    weaknesses: Sequence[Weakness]
    rests_on: Sequence[str]
    """Tables, such as `replay/cells`. What is amiss with a measurement below them weakens the decision too."""


def _device(device: Stamp) -> str:
    if device["device"] == "server":
        return f"a {code(device['name'].partition(' serving ')[0])} server"
    if device["device"] == "log":
        return f"the deployment behind {code(device['name'].partition(' behind ')[2])}"
    return code(device["name"])


def subject_of(stamp: Stamp, workload: str) -> Subject:
    """With the models and the devices that a table comes from."""
    devices = stamp["measured_on"]
    # Beside a server, the stamp's models only lent their tokenizer.
    served = [each["name"].partition(" serving ")[2] for each in devices if each["device"] == "server"]
    models = listed(code(model_name(name)) for name in served or stamp["models"])
    return Subject(models, listed(map(_device, devices)), workload)


def files_of(stamp: Stamp, otherwise: str) -> str:
    """The user's own files that a job read."""
    paths = [each["path"] for each in stamp["inputs"] if not each["path"].startswith("results/")]
    return listed(code(PurePath(path).name) for path in paths) or otherwise


def traffic_of(stamp: Stamp, is_drawn: bool) -> str:
    """That a job replayed."""
    made = {
        each["path"].rpartition("/")[2] for each in stamp["inputs"] if each["path"].startswith("results/")
    }
    own = next(
        (words for table, words in OWN_TRAFFIC.items() if table in made), "the load that this study measured"
    )
    return files_of(stamp, "synthetic traffic" if is_drawn else own)
