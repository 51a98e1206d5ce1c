"""Which stored measurement stands for a job, if any. The workflow and the job itself both ask."""

import asyncio
import logging
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from inferlab.client.settings import Server
from inferlab.errors import InputError
from inferlab.records.files import Paths, paths_of
from inferlab.records.key import Key, Measuring, columns_sha256, inputs_key, settings_key
from inferlab.records.machine import cpu_name
from inferlab.records.memo import FileMemo
from inferlab.records.store import Measurement, Store
from inferlab.tasks.paths import MODELS

log = logging.getLogger("inferlab")
Device = Mapping[str, Any]
"""An entry of a stamp's `measured_on`: a CPU, a GPU or a server."""
ANY: Device = {}
# In another process, since CUDA would hold memory in this one for as long as it lives.
NAME_THE_GPU = "import sys, torch; print(torch.cuda.get_device_name(int(sys.argv[1])))"


def subject_of(device: Device | None) -> Device:
    """What tells a device or a server from another. Where a stamp does not say, it is none in particular."""
    if device and "identity" in device:
        from inferlab.client.identity import Identity

        own = {name: device[name] for name in ("host", "launch_files") if name in device}
        return own | {"identity": Identity(device["identity"]).key_facts()}
    if device and device["device"] != "server":
        return {"device": device["device"], "name": device["name"]}
    return ANY


def _is_alike(measurement: Measurement, subject: Device) -> bool:
    own = subject_of(measurement.device)
    if "launch_files" in subject:  # an earlier release recorded none
        return bool(own.get("launch_files", {}).items() <= subject["launch_files"].items())
    return ANY in (own, subject) or own == subject


@cache
def _gpu_here(setting: str) -> Device | None:
    index = setting.partition(":")[2] or "0"
    asked = subprocess.run([sys.executable, "-c", NAME_THE_GPU, index], capture_output=True, text=True)
    return None if asked.returncode else {"device": "cuda", "name": asked.stdout.strip().splitlines()[-1]}


def _device_here(setting: str, earlier: Measurement) -> Device | None:
    """None where `earlier` is of a device that this machine has nothing to put in the place of."""
    if setting != "cpu":
        may_have_gpu = subject_of(earlier.device).get("device") == "cuda" or shutil.which("nvidia-smi")
        if may_have_gpu and (gpu := _gpu_here(setting)):
            return gpu
    cpu = {"device": "cpu", "name": cpu_name()}
    return cpu if _is_alike(earlier, cpu) else None


def _launched_here(server: Server, earlier: Measurement) -> Device | None:
    """None where its program or one of its files is not here. Starting it only to ask would take minutes."""
    files = server.launch_files()
    has_files = subject_of(earlier.device).get("launch_files", {}).keys() <= files.keys()
    return {"launch_files": files} if server.launch and shutil.which(server.launch[0]) and has_files else None


@cache
def _running_server(settings: str, showed_identity: bool) -> Device | None:
    """None where it cannot be reached."""
    from inferlab.client.presence import running_server

    server = Server.model_validate_json(settings)
    try:
        # In a thread, since Snakemake calls input functions within an event loop of its own.
        with ThreadPoolExecutor(1) as apart:
            device = apart.submit(asyncio.run, running_server(server)).result()
        if (
            showed_identity and not device["identity"]
        ):  # as when a proxy or a gateway turns every request away
            raise InputError(f"What answers at {server.shown_url()} lists no model.")
    except InputError as error:
        log.warning("A server cannot be reached, so its stored measurements are used. %s", error)
        return None
    return subject_of(device)


def content_hash(path: str, memo: FileMemo) -> str | None:
    """A table of this workflow counts by its rows, since every rerun gives it a new stamp."""
    stamp = memo.stamp(path) if path.startswith("results/") else None
    return stamp["data_sha256"] if stamp else memo.sha256(path)


@dataclass(frozen=True)
class Lookup:
    rule: str
    spec: Mapping[str, Any]
    measuring: Measuring
    tables: Paths
    files: Paths
    outputs: Sequence[str]
    server: Server | None
    memo: FileMemo
    measures_here: bool = True
    """Not on a machine that submits the job to a cluster."""
    second_server: Server | None = None

    @property
    def store(self) -> Store:
        return Store(memo=self.memo)

    def settings_key(self) -> str:
        return settings_key(self.rule, self.outputs, self.spec, self.measuring.ignored)

    def _model_tables(self) -> list[str]:
        """Not a model's sizes: its shape comes with them, and has the same revision."""
        tables = (
            path for path in paths_of(self.tables) if path.startswith(MODELS) and path.endswith(".parquet")
        )
        return [path for path in tables if not path.endswith("/sizing.parquet")]

    def _deciding_tables(self) -> list[str]:
        return [
            *self._model_tables(),
            *paths_of({name: self.tables[name] for name in self.measuring.columns}),
        ]

    def deciding_inputs(self) -> list[str]:
        return [*paths_of(self.files), *self._deciding_tables()]

    def has_its_key(self) -> bool:
        """Not before its inputs are made."""
        has_files = all(map(self.memo.sha256, paths_of(self.files)))
        return has_files and all(map(self.memo.stamp, self._deciding_tables()))

    def key(self) -> Key:
        revisions: dict[str, str] = {}
        for table in self._model_tables():
            revisions |= (self.memo.stamp(table) or {})["models"]
        columns = [
            self.memo.read(columns_sha256, path, *names)
            for table, names in self.measuring.columns.items()
            for path in paths_of({table: self.tables[table]})
        ]
        files = [str(content_hash(path, self.memo)) for path in paths_of(self.files)]
        return Key(self.settings_key(), inputs_key(files, revisions, columns))

    def _subject_now(self, earlier: Measurement) -> Device | None:
        """What a new measurement would be taken on. None where that cannot be reached from here."""
        if self.server and self.server.launch:
            return _launched_here(self.server, earlier)
        if self.server:
            return _running_server(
                self.server.model_dump_json(), bool(subject_of(earlier.device).get("identity"))
            )
        if "runtime" in self.spec:
            return _device_here(self.spec["runtime"]["device"], earlier) if self.measures_here else None
        return ANY

    def _on_todays_second_server(self, stored: list[Measurement]) -> list[Measurement]:
        if not self.second_server or not stored:
            return stored
        stamps = (self.memo.stamp(each.folder / min(each.tables)) or {} for each in stored)
        seen = [
            each._replace(device=stamp["measured_on"][0]) for each, stamp in zip(stored, stamps, strict=True)
        ]
        subject = replace(self, server=self.second_server)._subject_now(seen[0])
        return [
            each for each, own in zip(stored, seen, strict=True) if subject is None or _is_alike(own, subject)
        ]

    def standing(self) -> Measurement | None:
        """The newest by today's method on today's device or server. Where that cannot be reached, the newest."""
        stored = self._on_todays_second_server(self.store.find(self.rule, self.key()))
        if not stored:
            return None
        # A server that went back to its earlier flags was last seen with those, and not with the newest ones.
        shown = self.memo.stamp(self.outputs[0])
        last_seen = next((each for each in stored if each.is_shown_by(shown)), stored[0])
        if (subject := self._subject_now(last_seen)) is None:
            return next(each for each in stored if _is_alike(each, subject_of(last_seen.device)))
        current = (each for each in stored if each.method == self.measuring.method)
        return next((each for each in current if _is_alike(each, subject)), None)

    def require_the_same_device(self) -> None:
        """A changed setting must not put a laptop's timings among those of the device that is being studied."""
        runtime = self.spec.get("runtime")
        measured = (
            each for each in self.store.recorded(self.rule) if each.device and each.runtime == runtime
        )
        earlier = next(measured, None)
        if runtime and earlier and earlier.device and _device_here(runtime["device"], earlier) is None:
            raise InputError(
                f"{self.outputs[0]} has no measurement for today's settings and inputs. Its rule last measured "
                f"on {earlier.device['name']}, and would now measure on {cpu_name()}. Undo the change, or run it "
                f"on that device. To measure here all the same, add `--forcerun {self.rule}`, or `--forceall` "
                "for every rule. Nothing that is stored is lost."
            )
