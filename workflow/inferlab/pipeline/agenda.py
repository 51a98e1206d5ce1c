"""The jobs of a run: which will run, and which of those will measure.

Snakemake has no public way to ask this. Its input functions name every job, and the stamps tell the rest.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

from inferlab.pipeline.forcing import Afresh
from inferlab.pipeline.freshness import Staleness, staleness
from inferlab.pipeline.lookup import Lookup
from inferlab.records.memo import FileMemo
from inferlab.records.stamp import canonical_json, is_empty
from inferlab.records.store import Measurement
from inferlab.tasks.task import Task, Wildcards


@dataclass(frozen=True, eq=False)
class PlannedJob:
    rule: str
    wildcards: Wildcards
    purpose: str
    task: Task
    code: str
    inputs: Sequence[str]
    outputs: Sequence[str]
    afresh: Afresh | None
    lookup: Lookup | None
    standing: Measurement | None
    """With the job's inputs as they are now."""
    memo: FileMemo

    def _shows_what_stands(self) -> bool:
        if not (self.lookup and (standing := self.standing)):
            return self.measured_nothing()
        is_older = standing.method != self.lookup.measuring.method
        return all(
            stamp and standing.is_shown_by(stamp) and stamp.get("is_of_older_method", False) == is_older
            for stamp in map(self.memo.stamp, self.outputs)
        )

    def will_show_the_same_rows(self) -> bool:
        shown, standing = self.memo.stamp(self.outputs[0]), self.standing
        stored = standing and self.memo.stamp(standing.folder / os.path.basename(self.outputs[0]))
        return bool(shown and stored and shown["data_sha256"] == stored["data_sha256"])

    def measured_nothing(self) -> bool:
        """Last time. Its tables then only say so, and are not stored."""
        stamp = self.memo.stamp(self.outputs[0])
        return bool(stamp and "measurement" not in stamp and self.memo.read(is_empty, self.outputs[0]))

    @cached_property
    def staleness(self) -> Staleness | None:
        if not self.outputs or not all(map(os.path.exists, self.outputs)):
            return Staleness.MISSING
        spec = canonical_json(self.task.spec)
        for table in self.outputs:
            if table.endswith(".parquet") and (
                cause := staleness(table, spec, self.code, self.inputs, self.memo)
            ):
                return cause
        if self.lookup and not self._shows_what_stands():
            return Staleness.MEASUREMENT
        return None


class WillMeasure(NamedTuple):
    why: str
    is_certain: bool = True


class Agenda:
    def __init__(self, jobs: Sequence[PlannedJob]) -> None:
        self.jobs = jobs
        self._maker = {path: job for job in jobs for path in job.outputs}
        self.will_run: Callable[[PlannedJob], bool] = cache(self._will_run)
        self.will_measure: Callable[[PlannedJob], WillMeasure | None] = cache(self._will_measure)
        self._will_change: Callable[[PlannedJob], bool] = cache(self._rows_will_change)

    def _makers(self, paths: Sequence[str]) -> Iterator[PlannedJob]:
        return (self._maker[path] for path in paths if path in self._maker)

    def with_ancestors(self, job: PlannedJob) -> set[PlannedJob]:
        found, pending = set(), [job]
        while pending:
            if (each := pending.pop()) not in found:
                found.add(each)
                pending += self._makers(each.inputs)
        return found

    def _will_run(self, job: PlannedJob) -> bool:
        return bool(job.afresh or job.staleness or any(map(self.will_run, self._makers(job.inputs))))

    def _rows_will_change(self, job: PlannedJob) -> bool:
        if not self.will_run(job):
            return False
        if job.lookup:
            return bool(self.will_measure(job)) or not job.will_show_the_same_rows()
        return job.staleness not in (None, Staleness.CODE) or any(
            map(self._will_change, self._makers(job.inputs))
        )

    def _will_measure(self, job: PlannedJob) -> WillMeasure | None:
        if not (lookup := job.lookup) or not self.will_run(job):
            return None
        if job.afresh:
            return WillMeasure(
                "`check` always measures again" if job.afresh is Afresh.CHECK else "it was forced"
            )
        if job.measured_nothing() and not job.standing:
            return WillMeasure("an input will change", is_certain=False)
        earlier = lookup.store.recorded(job.rule)
        if not any(each.key.settings == lookup.settings_key() for each in earlier):
            return WillMeasure(
                "not measured yet" if job.staleness is Staleness.MISSING else "its settings changed"
            )
        if not lookup.has_its_key() or any(map(self._will_change, self._makers(lookup.deciding_inputs()))):
            return WillMeasure("an input will change", is_certain=False)
        if job.standing:
            return None
        if not (stored := lookup.store.find(job.rule, lookup.key())):
            return WillMeasure("no complete measurement of these inputs is stored")
        if all(each.method != lookup.measuring.method for each in stored):
            return WillMeasure("this version of inferlab uses another method")
        if lookup.server and lookup.server.launch:
            return WillMeasure("a file of the server's launch command changed")
        return WillMeasure(
            "the server's model, version or flags changed"
            if lookup.server
            else "it was measured on another device"
        )
