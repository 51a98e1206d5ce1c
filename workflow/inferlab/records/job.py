"""What a rule's script sees: its settings, its inputs and a way to write stamped tables."""

import gc
import hashlib
import json
import logging
import platform
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
import psutil
import pyarrow as pa
from filelock import FileLock
from pydantic import TypeAdapter

from inferlab.errors import NOTE, InputError
from inferlab.records import previous
from inferlab.records.files import sha256
from inferlab.records.journal import Journal
from inferlab.records.machine import cpu_name
from inferlab.records.stamp import FORMAT, Stamp, canonical_json, read_stamp
from inferlab.records.tables import TableData, read_table, write_table

T = TypeVar("T")
log = logging.getLogger("inferlab")

PACKAGES = ("inferlab", "torch", "transformers", "numpy", "scipy", "scikit-learn", "pandas", "pyarrow")


def describe_machine() -> dict[str, Any]:
    return {
        "cpu": cpu_name(),
        "cores": psutil.cpu_count(),
        "memory_gib": round(psutil.virtual_memory().total / 2**30),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
    }


class Job:
    def __init__(self, rule: Any, cleanup: ExitStack) -> None:
        self.input, self.output, self.wildcards = rule.input, rule.output, rule.wildcards
        self.spec: dict[str, Any] = json.loads(rule.params.spec)
        self.log_path: str = rule.log[0]
        self._rule = rule
        self._cleanup = cleanup
        self._journal_path: Path | None = None
        # Hashed before they are read: an input edited while the job runs must leave its table stale.
        self._inputs = [{"path": str(path), "sha256": sha256(path)} for path in dict.fromkeys(rule.input)]
        upstream = [stamp for entry in self._inputs if (stamp := read_stamp(entry["path"]))]
        self.models: dict[str, str] = {
            name: revision for stamp in upstream for name, revision in stamp["models"].items()
        }
        self._measured_on = [device for stamp in upstream for device in stamp["measured_on"]]

    @property
    def config(self) -> dict[str, Any]:
        """As it was typed. Only for what must stay out of the spec."""
        return dict(self._rule.config)

    def setting(self, name: str, kind: type[T]) -> T:
        return TypeAdapter(kind).validate_python(self.spec[name])

    def read(self, name: str) -> pd.DataFrame:
        """A named input table, or a named list of them end to end."""
        paths = self.input[name]
        if isinstance(paths, str):
            return read_table(paths)
        return pd.concat([read_table(path) for path in paths], ignore_index=True)

    def measures_on(self, device: dict[str, Any]) -> None:
        """Record the device, dtype and threads. Tables derived from this job's inherit them."""
        previous.require_same_device(self.output[0], device)
        self._measured_on.append(device)

    @cached_property
    def _packages(self) -> dict[str, str]:
        return {name: metadata.version(name) for name in PACKAGES}

    def _identity(self) -> Stamp:
        devices = dict.fromkeys(canonical_json(device) for device in self._measured_on)
        return {
            "format": FORMAT,
            "rule": self._rule.rule,
            "wildcards": dict(self.wildcards.items()),
            "spec": self.spec,
            "code": self._rule.params.code,
            "inputs": self._inputs,
            "machine": describe_machine(),
            "packages": self._packages,
            "models": self.models,
            "measured_on": [json.loads(device) for device in devices],
        }

    def journal(self) -> Journal:
        """This job's journal, good only for the same settings, code, inputs, machine and device."""
        output = Path(self.output[0])
        self._journal_path = previous.journal_of(output)
        # A job orphaned by a killed Snakemake may still be writing.
        self._cleanup.enter_context(FileLock(output.with_name(f".{output.stem}.lock")))
        key = hashlib.sha256(canonical_json(self._identity()).encode()).hexdigest()
        journal = Journal(self._journal_path, key)
        if len(journal):
            log.warning("Resuming after %d finished cells.", len(journal))
        return journal

    def write(self, name: str, schema: pa.Schema, data: TableData, **extra: Any) -> None:
        stamp = self._identity() | extra | {"created": datetime.now(UTC).isoformat(timespec="seconds")}
        write_table(self.output[name], schema, data, stamp)
        log.info("Wrote %d rows to %s.", len(data), self.output[name])

    def finish(self) -> None:
        # A journal that outlived its job would make --force replay it and measure nothing.
        if self._journal_path is not None:
            self._journal_path.unlink()
        for table in self.output:
            previous.discard(table)


class _ForTerminal(logging.Formatter):
    """It marks a warning, so that `inferlab run` can pick it out of Snakemake's output."""

    def format(self, record: logging.LogRecord) -> str:
        return (NOTE if record.levelno == logging.WARNING else "") + super().format(record)


@contextmanager
def job_of(script_globals: dict[str, Any]) -> Iterator[Job]:
    """The job that Snakemake handed to a script. Bad input ends it with one message."""
    rule = script_globals["snakemake"]
    terminal = logging.StreamHandler()
    terminal.setLevel(logging.WARNING)
    terminal.setFormatter(_ForTerminal())
    log.handlers = [logging.FileHandler(rule.log[0], encoding="utf-8"), terminal]
    log.setLevel(logging.INFO)
    log.propagate = False
    # A full collection walks every object of the imports: a third of a second, in the middle of a timing.
    gc.freeze()
    try:
        with ExitStack() as cleanup:
            job = Job(rule, cleanup)
            yield job
            job.finish()
    except InputError as error:
        log.error("inferlab: %s", error)
        sys.exit(1)
    except Exception:
        log.exception("Rule %s failed.", rule.rule)
        sys.exit(1)
    finally:
        gc.freeze()  # again, for what the job imported: the interpreter's exit would walk it all several times
