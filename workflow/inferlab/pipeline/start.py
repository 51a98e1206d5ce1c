"""The start of a run: it refuses bad input before anything is measured or deleted, and says what it will do."""

import atexit
import os
from collections.abc import Sequence
from pathlib import Path

from inferlab.errors import InputError
from inferlab.pipeline.agenda import Agenda, PlannedJob
from inferlab.pipeline.config import Config
from inferlab.pipeline.forcing import order_afresh
from inferlab.pipeline.progress import Announced, describe_jobs
from inferlab.pipeline.stopping import end_jobs_on_signals
from inferlab.records.events import JOBS_FOLLOWED, announce, is_followed
from inferlab.records.outdated_report import set_report_aside
from inferlab.records.stamp import read_stamp
from inferlab.tasks.task import Check

NUMBERS = "results/report/numbers.parquet"


def _lock_the_folder() -> None:
    """Unlike Snakemake's own lock, this one dies with its process: a killed run needs no --unlock."""
    from filelock import FileLock, Timeout

    lock = FileLock(".snakemake/inferlab.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        raise InputError("Another run is in progress in this folder.") from error
    atexit.register(lock.release)


def make_check(config: Config, check: Check) -> None:
    import inferlab.quick_start  # noqa: F401

    try:
        check.function(config, *check.arguments)
    except InputError as error:
        raise InputError(f"{check.where}: {error}") from error


def _check(config: Config, agenda: Agenda, pending: Sequence[PlannedJob], measures_here: bool) -> None:
    """A measurement that is stored needs no device, server or weights, so a GPU's results need only a laptop."""
    checks: list[Check] = []
    for job in pending:
        measures = agenda.will_measure(job)
        if job.lookup and not measures:
            continue
        needs_this_machine = measures_here and bool(measures and measures.is_certain)
        if job.lookup and needs_this_machine and not job.afresh:
            job.lookup.require_the_same_device()
        checks += [check for check in job.task.checks if needs_this_machine or not check.is_of_this_machine]
    for check in dict.fromkeys(checks):
        make_check(config, check)


def _tables_of_the_report(config: Config) -> set[str]:
    """With those that they were made from."""
    found, pending = {NUMBERS}, [NUMBERS]
    while pending:
        inputs = {entry["path"] for entry in (read_stamp(pending.pop()) or {"inputs": []})["inputs"]}
        pending += inputs - found
        found |= inputs
    if found == {NUMBERS}:  # its list is lost
        found.update(table for study in config.reported_studies() for table in study.tables(config))
    return found


def _announced(agenda: Agenda, pending: Sequence[PlannedJob]) -> list[Announced]:
    announced = []
    for job in sorted(pending, key=lambda job: (job.rule, list(job.wildcards.values()))):
        measures = agenda.will_measure(job) if job.purpose else None
        announced.append(
            Announced(
                job.rule,
                list(job.wildcards.values()),
                job.purpose,
                why=measures.why if measures else None,
                is_certain=bool(measures and measures.is_certain),
            )
        )
    return announced


def describe(agenda: Agenda, pending: Sequence[PlannedJob]) -> None:
    """At the end of a dry run, which also lists the measuring jobs that will only look their tables up."""
    if pending:
        print(*describe_jobs(_announced(agenda, pending)), sep="\n", flush=True)


def start_run(config: Config, agenda: Agenda, pending: Sequence[PlannedJob], measures_here: bool) -> None:
    end_jobs_on_signals()
    _lock_the_folder()
    _check(config, agenda, pending, measures_here)
    order_afresh({job.outputs[0]: job.afresh for job in pending if job.lookup and job.afresh})
    # Should this run fail, no report of the old tables may be left looking current.
    changing = {path for job in pending for path in job.outputs}
    if Path("results").is_dir() and changing & _tables_of_the_report(config):
        set_report_aside(Path("results"))
    if is_followed():
        announce("plan", _announced(agenda, pending))
        if measures_here:
            os.environ[JOBS_FOLLOWED] = "1"
