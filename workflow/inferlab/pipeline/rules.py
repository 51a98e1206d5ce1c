"""What the rule files call: a job's inputs, its `task` param and its resources."""

import atexit
import gc
import json
import logging
import os
import re
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from inferlab.errors import NOTE, InputError
from inferlab.pipeline import cluster, start
from inferlab.pipeline.agenda import Agenda, PlannedJob
from inferlab.pipeline.config import load_config
from inferlab.pipeline.forcing import STATE, Afresh
from inferlab.pipeline.lookup import Lookup
from inferlab.pipeline.upgrade import upgrade
from inferlab.pipeline.whole_study import check, gates
from inferlab.records.events import announce, is_followed
from inferlab.records.files import DUE, paths_of
from inferlab.records.fingerprint import code_fingerprint, summarize_source
from inferlab.records.memo import FileMemo
from inferlab.records.stamp import canonical_json, digest
from inferlab.records.store import Store
from inferlab.tasks.task import Task, TaskOf
from inferlab.workflow_root import WORKFLOW_ROOT

log = logging.getLogger("inferlab")
ENVIRONMENT = str(WORKFLOW_ROOT / "envs/environment.yaml")
MARKERS = STATE / "due"
WILDCARD = re.compile(r"\{(\w+)(?:,(?:[^{}]|\{[^{}]*\})*)?\}")
Named = tuple[tuple[str, str], ...]
"""A job's wildcards."""


@contextmanager
def one_message() -> Iterator[None]:
    """Snakemake would wrap the message in a traceback."""
    try:
        yield
    except InputError as error:
        print(f"\ninferlab: {error}", file=sys.stderr, flush=True)
        os._exit(1)
    except (
        Exception
    ):  # where the job's outputs exist, Snakemake would drop the job and use them, stale or not
        traceback.print_exc()
        os._exit(1)


def _mark_fresh(marker: Path) -> None:
    os.utime(marker, (1, 1))


def _mark(marker: Path, job: PlannedJob) -> None:
    """Snakemake reruns a job whose input is newer than its outputs, and has other bytes than last time."""
    marker.parent.mkdir(parents=True, exist_ok=True)
    if job.staleness or job.afresh:
        marker.write_text(f"{time.time_ns()}: {job.staleness or job.afresh}\n")
        newest = max([time.time(), *(os.path.getmtime(path) for path in job.outputs if os.path.exists(path))])
        os.utime(marker, (newest + 1, newest + 1))
    else:
        marker.touch()
        _mark_fresh(marker)


class Rules:
    """`workflow`, `rules` and `config` are the Snakefile's own."""

    def __init__(self, workflow: Any, rules: Any, config: Mapping[str, Any]) -> None:
        self._workflow, self._rules = workflow, rules
        with one_message():
            self._config = load_config(config)
        if is_followed() and workflow.is_main_process:
            announce("quoting", self._config.quote_user_text)
        self._memo = FileMemo(STATE / "files.json")
        self._jobs: dict[Path, PlannedJob] = {}
        self._task_of = cache(self._make_task)
        self._code_of = cache(self._fingerprint)
        self._check_once = cache(partial(start.make_check, self._config))
        terminal = logging.StreamHandler()
        terminal.setFormatter(logging.Formatter(f"{NOTE}%(message)s"))
        log.handlers, log.propagate = [terminal], False
        cluster.share_the_package()
        gc.freeze()  # or collections would walk all of Snakemake's imports, again and again

    def _make_task(self, task_of: TaskOf, wildcards: Named) -> Task:
        with one_message():
            return task_of(self._config, dict(wildcards))

    def _fingerprint(self, rule: str) -> str:
        return code_fingerprint(
            WORKFLOW_ROOT / f"scripts/{rule}.py", partial(self._memo.read, summarize_source)
        )

    def _code(self, rule: str, task: Task) -> str:
        return f"method {task.measuring.method}" if task.measuring else self._code_of(rule)

    def inputs(self, task_of: TaskOf) -> Callable[[Any], dict[str, Any]]:
        """The tables that depend on the config, and a marker that is new whenever the job's stamps are stale."""

        def named_inputs(wildcards: Any) -> dict[str, Any]:
            named = tuple(sorted(wildcards.items()))
            # In a folder of its own: Snakemake lists a folder once, and would miss the markers of a later target.
            marker = MARKERS / f"{task_of.__name__}-{digest(named)[:12]}" / "marker"
            if self._workflow.is_main_process and marker not in self._jobs:
                with one_message():
                    self._open_the_folder()
                    self._jobs[marker] = self._planned(task_of, named)
                    _mark(marker, self._jobs[marker])
                    if self._workflow.dryrun:
                        self._check_without_running(self._jobs[marker])
            return {**self._task_of(task_of, named).tables, DUE: str(marker)}

        return named_inputs

    def _check_without_running(self, job: PlannedJob) -> None:
        """A dry run has no `onstart`. It refuses the same input, but asks nothing of a device or a server."""
        if job.staleness and not job.lookup:
            for each in job.task.checks:
                if not each.is_of_this_machine:
                    self._check_once(each)

    def task(self, task_of: TaskOf) -> Callable[[Any], str]:
        """As JSON, since only a param that is a string triggers a rerun reliably."""

        def as_json(wildcards: Any) -> str:
            task = self._task_of(task_of, tuple(sorted(wildcards.items())))
            given = {
                "spec": task.spec,
                "files": task.files,
                "server": task.server,
                "second_server": task.second_server,
                "measuring": task.measuring,
            }
            return canonical_json(given | {"code": self._code(task_of.__name__, task)})

        return as_json

    def timing_resources(self, task_of: TaskOf) -> dict[str, Any]:
        """For a job that times something. The others get a profile's default resources."""
        return cluster.timing_resources(
            self._config,
            lambda wildcards: self._task_of(task_of, tuple(sorted(wildcards.items()))),
            self._workflow,
        )

    def _open_the_folder(self) -> None:
        """Once, when Snakemake begins to look at jobs."""
        if self._jobs:
            return
        upgrade(self._memo)
        store = Store(memo=self._memo)
        for folder in store.folders():
            for file in store.damaged_files(folder):
                log.warning(
                    "%s is damaged or missing, so its measurement is not used. `inferlab measurements remove %s` "
                    "deletes the rest of it.",
                    *(file, folder.name),
                )
        atexit.register(self._memo.save)
        if self._workflow.dryrun:
            atexit.register(lambda: start.describe(self._agenda(), self._pending()))

    @cached_property
    def _checked_rules(self) -> set[str]:
        if check.__name__ not in self._workflow.dag_settings.targets:
            return set()
        return {rule for gate in gates(self._config).values() for rule in gate.afresh(self._config)}

    def _is_named(self, names: Sequence[str], rule: str, outputs: Sequence[str]) -> bool:
        return rule in names or not set(outputs).isdisjoint(os.path.relpath(name) for name in names)

    def _afresh(self, rule: str, outputs: Sequence[str]) -> Afresh | None:
        asked = self._workflow.dag_settings
        if rule in self._checked_rules:
            return Afresh.CHECK
        forced = [*asked.forcerun, *(asked.targets if asked.forcetargets else ())]
        return Afresh.FORCED if asked.forceall or self._is_named(forced, rule, outputs) else None

    def _planned(self, task_of: TaskOf, named: Named) -> PlannedJob:
        rule, wildcards, task = task_of.__name__, dict(named), self._task_of(task_of, named)
        declared = getattr(self._rules, rule)
        outputs = [_filled_in(path, wildcards) for path in declared.output]
        inputs = [_filled_in(path, wildcards) for path in declared.input if str(path).startswith("results/")]
        lookup = task.measuring and Lookup(
            rule,
            json.loads(canonical_json(task.spec)),
            task.measuring,
            task.tables,
            task.files,
            outputs,
            self._config.servers[task.server] if task.server else None,
            self._memo,
            measures_here=self._workflow.local_exec,
            second_server=self._config.servers[task.second_server] if task.second_server else None,
        )
        return PlannedJob(
            rule=rule,
            wildcards=wildcards,
            purpose=task_of.__doc__ or "",
            task=task,
            code=self._code(rule, task),
            inputs=[*inputs, *paths_of(task.tables), *paths_of(task.files)],
            outputs=outputs,
            afresh=self._afresh(rule, outputs),
            lookup=lookup,
            standing=lookup.standing() if lookup and lookup.has_its_key() else None,
            memo=self._memo,
        )

    @cache  # noqa: B019 (there is one object, which lives as long as the process)
    def _agenda(self) -> Agenda:
        return Agenda(list(self._jobs.values()))

    def _pending(self) -> list[PlannedJob]:
        agenda, asked = self._agenda(), self._workflow.dag_settings
        last = [job for job in agenda.jobs if self._is_named(list(asked.until), job.rule, job.outputs)]
        omitted = {job for job in agenda.jobs if self._is_named(list(asked.omit_from), job.rule, job.outputs)}
        reached = set().union(*map(agenda.with_ancestors, last)) if asked.until else set(agenda.jobs)
        return [
            job
            for job in agenda.jobs
            if job in reached
            and agenda.will_run(job)
            and not (omitted and omitted & agenda.with_ancestors(job))
        ]

    def start(self) -> None:
        """For `onstart`: Snakemake has decided what to run, and has changed nothing yet."""
        for marker in self._jobs:
            _mark_fresh(marker)  # or Snakemake would take an output that is older for a clock's error
        with one_message():
            start.start_run(
                self._config, self._agenda(), self._pending(), measures_here=self._workflow.local_exec
            )


def _filled_in(pattern: str, wildcards: Mapping[str, str]) -> str:
    """An output's wildcard is followed by its constraint, which may hold braces of its own."""
    return WILDCARD.sub(lambda found: wildcards[found[1]], str(pattern))
