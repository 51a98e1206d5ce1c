"""What the config makes of one job, and what a study gives the workflow."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from inferlab.errors import InputError
from inferlab.records.files import Paths, paths_of
from inferlab.records.key import Measuring

if TYPE_CHECKING:
    from inferlab.pipeline.config import Config
    from inferlab.records.job import Job
    from inferlab.report.ledger import Ledger
    from inferlab.report.metric import Metric
    from inferlab.report.section import Section

T = TypeVar("T")
Wildcards = Mapping[str, str]
_RESULT = re.compile(r"results/[\w./+-]+")


class Check(NamedTuple):
    """Refuses bad input before a run measures or deletes anything. Its slow imports wait until it is called."""

    where: str
    """The setting that leads its message."""
    function: Callable[..., object]
    arguments: tuple[object, ...] = ()
    """Those after the config."""
    is_of_this_machine: bool = False
    """A cluster's nodes see devices, programs and servers that the submitting machine does not."""


@dataclass(frozen=True)
class Task:
    spec: Mapping[str, Any] = field(default_factory=dict)
    """Only the settings that the job uses. They are stamped into its tables, so they hold no secret."""
    tables: Paths = field(default_factory=dict)
    """The inputs that other rules make, beside those that the rule names itself."""
    files: Paths = field(default_factory=dict)
    """Users' files. Snakemake never sees them: it would take `{x}` or `<x>` in a name for its own syntax."""
    checks: Sequence[Check] = ()
    server: str | None = None
    """The entry of `servers` that the job talks to."""
    measuring: Measuring | None = None
    """Of a job whose tables are kept in the store of measurements."""
    second_server: str | None = None
    """Of a job that compares `server` with another. Its stamps name this one first."""

    def __or__(self, other: "Task") -> "Task":
        return Task(
            {**self.spec, **other.spec},
            {**self.tables, **other.tables},
            {**self.files, **other.files},
            [*self.checks, *other.checks],
            other.server or self.server,
            other.measuring or self.measuring,
            other.second_server or self.second_server,
        )


TaskOf = Callable[["Config", Wildcards], Task]
"""It has the name of its rule and of that rule's script. If it measures, its docstring says what."""


def users_files(name: str, paths: str | Sequence[str]) -> Task:
    """A file that lies among the results may be made by this workflow, so Snakemake is told of it."""
    made = [path for path in paths_of({name: paths}) if _RESULT.fullmatch(path)]
    return Task(files={name: paths}, tables={f"made:{name}": made} if made else {})


def users_file(name: str, path: str, setting: str) -> Task:
    task = users_files(name, path)
    if not task.tables and not os.path.isfile(path):
        raise InputError(f"{setting}: {path} does not exist, or is not a file.")
    return task


def entry_of(entries: Mapping[str, T], name: str, setting: str) -> T:
    if name not in entries:
        raise InputError(f"{setting} has no entry {name}. It has: {', '.join(entries) or 'none'}.")
    return entries[name]


def twins_before(entries: Mapping[str, T], name: str) -> int:
    """Two entries with the same settings are there to be compared, so they must not share a measurement."""
    earlier = list(entries)[: list(entries).index(name)]
    return sum(entries[other] == entries[name] for other in earlier)


class Reporting(Protocol):
    """A study's `section` module."""

    @property
    def METRICS(self) -> Sequence["Metric"]:
        """By which two runs are compared. They cover the evidence of its decisions."""

    def section(self, ledger: "Ledger") -> "Section": ...


class Checked(NamedTuple):
    """A row of the table that `check` prints."""

    name: str
    passed: bool
    value: float | None = None
    limit: float | None = None
    unit: str = ""
    is_minimum: bool = False
    why: str = ""
    """It failed, where the value and the limit do not say."""


class Gate(NamedTuple):
    """A study's validation: its part of the target `check`."""

    task: Callable[["Config"], Task]
    results: Callable[["Job"], Iterable[Checked]]
    afresh: Callable[["Config"], Sequence[str]] = lambda config: ()
    """The rules whose stored measurements it does not take."""
    needs_study: bool = True
    """Whether it is checked only where `studies` has its study."""


class Study(NamedTuple):
    name: str
    tables: Callable[["Config"], list[str]]
    """Those that the report reads, and the raw ones below them, so that it cannot outlive one."""
    reporting: Callable[[], Reporting]
    """It imports the module when it is called, since figures are slow to import."""
    gate: Gate | None = None
    is_default: bool = True
