"""A job that measures: it looks its key up, measures only if nothing stands, and shows what does."""

import asyncio
import inspect
import logging
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

from inferlab.client.settings import configured_server
from inferlab.pipeline.forcing import Afresh, forcing_of
from inferlab.pipeline.lookup import Lookup, subject_of
from inferlab.records.job import Job, running
from inferlab.records.journal import Journal
from inferlab.records.key import Measuring
from inferlab.records.stamp import Stamp, digest, read_stamp
from inferlab.records.store import Measurement
from inferlab.records.tables import restamp

log = logging.getLogger("inferlab")


class MeasuringJob(Job):
    def __init__(self, snakemake: Any, cleanup: ExitStack) -> None:
        super().__init__(snakemake, cleanup)
        files, outputs = self.task["files"], list(map(str, self.output))
        tables = {name: paths for name, paths in self.input.items() if name not in files}
        self._measuring = Measuring(*self.task["measuring"])
        server = configured_server(self.config, self.task["server"])
        second = configured_server(self.config, self.task["second_server"])
        self._lookup = Lookup(
            self.rule,
            self.spec,
            self._measuring,
            tables,
            files,
            outputs,
            server,
            self.memo,
            second_server=second,
        )
        self._store, self._key, self._forcing = self._lookup.store, self._lookup.key(), forcing_of(outputs[0])
        self._scratch: Path | None = cleanup.enter_context(self._store.scratch(self.rule, self._key))
        self._earlier = self._store.find(self.rule, self._key)

    def measures_nothing(self) -> None:
        """Its tables only say so, and are not stored: tomorrow there may be something to measure."""
        self._scratch = None

    def _place_of(self, name: str) -> Path:
        return self._scratch / Path(self.output[name]).name if self._scratch else super()._place_of(name)

    @cached_property
    def _taken(self) -> str:
        # It is the newest even where the clock of the machine before was ahead.
        after = [datetime.fromisoformat(each.taken) + timedelta(microseconds=1) for each in self._earlier]
        return max([datetime.now(UTC), *after]).isoformat(timespec="microseconds")

    def _stamp(self) -> Stamp:
        if self._scratch is None:
            return super()._stamp()
        own = {"key": self._key._asdict(), "method": self._measuring.method, "taken": self._taken}
        return super()._stamp() | {
            "measurement": own
            | {"run": self._forcing.run, "names": sorted(Path(path).name for path in self.output)}
        }

    def _open_journal(self) -> Journal:
        identity = self._identity()
        circumstances = [
            self._measuring.method,
            identity["machine"],
            identity["packages"],
            subject_of(self._measured_on[-1] if self._measured_on else None),
            # One that outlived its finished job must not be replayed as the next repeat.
            [each.taken for each in self._earlier[:1]],
            self._forcing.run if self._forcing.why is Afresh.CHECK else None,
        ]
        path = self._store.prefix(self.rule, self._key).with_suffix(
            f".{self._forcing.why or 'first'}.journal"
        )
        return Journal(path, digest(circumstances))

    def _standing(self) -> Measurement | None:
        if self._forcing.why:
            return next((each for each in self._earlier if each.run == self._forcing.run), None)
        if (standing := self._lookup.standing()) is None:
            self._lookup.require_the_same_device()
        return standing

    def _show(self, measurement: Measurement) -> None:
        """The stamp names today's input files, which hold what the measured ones held."""
        identity = self._identity()
        today = {name: identity[name] for name in ("wildcards", "spec", "code", "inputs")}
        if measurement.method != self._measuring.method:
            today["is_of_older_method"] = True
        for output in self.output:
            stored = measurement.folder / Path(output).name
            stamp = read_stamp(stored) or {}
            restamp(stored, output, stamp | today | {"models": self.models or stamp["models"]})
        log.info("The tables are those of %s, taken at %s.", measurement.folder, measurement.taken)

    def run(self, measure: Callable[["MeasuringJob"], object]) -> None:
        if (measurement := self._standing()) is None:
            if inspect.iscoroutine(measuring := measure(self)):
                asyncio.run(measuring)
            if self._scratch is None:
                return
            measurement = self._store.add(self._scratch)
            prefix = self._store.prefix(self.rule, self._key)
            for journal in prefix.parent.glob(f"{prefix.name}.*.journal"):
                journal.unlink()
        self._show(measurement)


def measure_unless_stored(script_globals: dict[str, Any], measure: Callable[[MeasuringJob], object]) -> None:
    """`measure` writes the job's tables, and may be a coroutine function."""
    with running(script_globals["snakemake"], MeasuringJob) as job:
        job.run(measure)
