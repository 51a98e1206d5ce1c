"""What a rule's script sees: its settings, its inputs and a way to write stamped tables."""

import gc
import json
import logging
import platform
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from datetime import UTC, datetime
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import pandas as pd
import psutil
import pyarrow as pa
from filelock import FileLock
from pydantic import TypeAdapter

from inferlab.errors import NOTE, InputError
from inferlab.records.files import DUE, paths_of, sha256
from inferlab.records.journal import Journal
from inferlab.records.machine import cpu_name
from inferlab.records.memo import FileMemo
from inferlab.records.stamp import FORMAT, Stamp, canonical_json, digest, read_stamp
from inferlab.records.tables import TableData, read_table, write_table

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")
AnyJob = TypeVar("AnyJob", bound="Job")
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


class Inputs(dict[str, Any]):
    """A path or a list of paths for each name."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


class Job:
    def __init__(self, snakemake: Any, cleanup: ExitStack) -> None:
        self.rule: str = snakemake.rule
        self.output, self.wildcards = snakemake.output, snakemake.wildcards
        self.task: dict[str, Any] = json.loads(snakemake.params.task)
        self.spec: dict[str, Any] = self.task["spec"]
        self.input = Inputs({name: paths for name, paths in snakemake.input.items() if name != DUE})
        self.input |= self.task["files"]
        self.log_path: str = snakemake.log[0]
        self.config: dict[str, Any] = snakemake.config
        """As it was typed. Only for what must stay out of the spec."""
        self._cleanup = cleanup
        self._journal_path: Path | None = None
        self.memo = FileMemo()
        # Hashed before they are read: an input edited while the job runs must leave its table stale.
        self._inputs = [
            {"path": path, "sha256": self.memo.read(sha256, path)} for path in paths_of(self.input)
        ]
        upstream = [stamp for entry in self._inputs if (stamp := read_stamp(entry["path"]))]
        self.models: dict[str, str] = {
            name: revision for stamp in upstream for name, revision in stamp["models"].items()
        }
        self._measured_on = [device for stamp in upstream for device in stamp["measured_on"]]

    def setting(self, name: str, kind: "TypeForm[T]") -> T:
        return TypeAdapter(kind).validate_python(self.spec[name])

    def read(self, name: str) -> pd.DataFrame:
        """A named input table, or a named list of them end to end."""
        paths = self.input[name]
        if isinstance(paths, str):
            return read_table(paths)
        return pd.concat([read_table(path) for path in paths], ignore_index=True)

    def read_each(self, kind: str) -> dict[str, pd.DataFrame]:
        """The inputs that are named `KIND:NAME`, by NAME."""
        named = [name for name in self.input if name.startswith(f"{kind}:")]
        return {name.removeprefix(f"{kind}:"): self.read(name) for name in named}

    def measures_on(self, device: dict[str, Any]) -> None:
        """Record the device, dtype and threads. Tables derived from this job's inherit them."""
        self._measured_on = [*(each for each in self._measured_on if each != device), device]

    @cached_property
    def _packages(self) -> dict[str, str]:
        return {name: metadata.version(name) for name in PACKAGES}

    def _identity(self) -> Stamp:
        devices = dict.fromkeys(canonical_json(device) for device in self._measured_on)
        return {
            "format": FORMAT,
            "rule": self.rule,
            "wildcards": dict(self.wildcards.items()),
            "spec": self.spec,
            "code": self.task["code"],
            "inputs": self._inputs,
            "machine": describe_machine(),
            "packages": self._packages,
            "models": self.models,
            "measured_on": [json.loads(device) for device in devices],
        }

    def _open_journal(self) -> Journal:
        output = Path(self.output[0])
        self._journal_path = output.with_name(f".{output.stem}.journal")
        # A job orphaned by a killed Snakemake may still be writing.
        self._cleanup.enter_context(FileLock(output.with_name(f".{output.stem}.lock")))
        return Journal(self._journal_path, digest(self._identity()))

    def journal(self) -> Journal:
        """What an earlier attempt finished with the same settings, inputs, machine and device."""
        journal = self._open_journal()
        if len(journal):
            log.warning("Resuming after %d finished measurements.", len(journal))
        return journal

    def _stamp(self) -> Stamp:
        return self._identity() | {"created": datetime.now(UTC).isoformat(timespec="seconds")}

    def _place_of(self, name: str) -> Path:
        return Path(self.output[name])

    def write(self, name: str, schema: pa.Schema, data: TableData, **extra: Any) -> None:
        write_table(self._place_of(name), schema, data, self._stamp() | extra)
        log.info("Wrote %d rows to %s.", len(data), self.output[name])

    def finish(self) -> None:
        # A journal that outlived its job would make --force replay it and compute nothing.
        if self._journal_path is not None:
            self._journal_path.unlink()


class _ForTerminal(logging.Formatter):
    """It marks a warning, so that `inferlab run` can pick it out of Snakemake's output."""

    def format(self, record: logging.LogRecord) -> str:
        return (NOTE if record.levelno == logging.WARNING else "") + super().format(record)


def job_of(script_globals: dict[str, Any]) -> AbstractContextManager[Job]:
    """The job that Snakemake handed to a script."""
    return running(script_globals["snakemake"], Job)


@contextmanager
def running(rule: Any, kind: type[AnyJob]) -> Iterator[AnyJob]:
    """Bad input ends the job with one message."""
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
            job = kind(rule, cleanup)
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
