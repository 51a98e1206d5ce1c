"""Every check in turn: a line for each, and one file for a bug report."""

import json
import platform
import time
import traceback
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

from inferlab.errors import InputError
from inferlab.gpu_check import judging, trials
from inferlab.gpu_check.profiling import Profile, profile
from inferlab.gpu_check.subjects import Subject, subjects
from inferlab.gpu_check.verdict import Status, Verdict
from inferlab.hardware.device import GIB, Device, open_named_device
from inferlab.records.files import replacing

LAST_START_S = 480  # so that the whole ends within ten minutes
CPU_BYTES = 2 * GIB


def _environment(device: Device) -> dict[str, Any]:
    described = device.describe() | {
        "free_gib": round(device.free_bytes() / GIB, 1),
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
        "torch": torch.__version__,
        "transformers": transformers.__version__,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
    }
    if device.is_cuda:
        described["compute_capability"] = torch.cuda.get_device_capability(device.torch_device)
    return described


class Check:
    def __init__(self, device: Device, output: Path) -> None:
        self._device, self._output, self._start = device, output, time.monotonic()
        self._environment = _environment(device)
        self._profiles: dict[str, Profile] = {}
        self.verdicts: dict[str, Verdict] = {}
        self._write()

    def _write(self) -> None:
        """After every line, so that a crash of the driver leaves what came before."""
        profiles = {
            name: {table: json.loads(rows.to_json(orient="records")) for table, rows in each.tables().items()}
            for name, each in self._profiles.items()
        }
        verdicts = [{"check": name} | verdict._asdict() for name, verdict in self.verdicts.items()]
        document = {"environment": self._environment, "verdicts": verdicts, "profiles": profiles}
        with replacing(self._output) as scratch:
            scratch.write_text(json.dumps(document, indent=1), encoding="utf-8")

    def _try(self, name: str, check: Callable[[], Verdict], is_long: bool = False) -> None:
        try:
            is_late = is_long and time.monotonic() - self._start > LAST_START_S
            verdict = Verdict(Status.SKIP, "There was no time left.") if is_late else check()
        except ModuleNotFoundError as error:
            verdict = Verdict(Status.SKIP, f"It needs {error.name}, which is not installed.")
        except Exception as error:  # whatever it is, the other checks may still tell something
            verdict = Verdict(Status.FAIL, f"{type(error).__name__}: {error}"[:300], traceback.format_exc())
        self.verdicts[name] = verdict
        print(f"{verdict.status}  {name}: {' '.join(verdict.finding.split())}", flush=True)
        self._write()

    def _profile(self, subject: Subject) -> Verdict:
        self._profiles[subject.name] = profile(subject, self._device)
        return judging.completeness(self._profiles[subject.name], self._device)

    def _judge(self, name: str, subject: Subject, judge: Callable[[Profile, Device], Verdict]) -> None:
        def check() -> Verdict:
            if subject.name not in self._profiles:
                return Verdict(Status.SKIP, "There is no profile to judge.")
            return judge(self._profiles[subject.name], self._device)

        self._try(f"{name}, {subject.name}", check)

    def run(self) -> None:
        device = self._device
        self._try("Energy meter", partial(trials.energy_meter, device))  # while the device is still at rest
        self._try("CUDA tests", trials.cuda_tests)
        dense, sparse = subjects(device)
        for subject in (dense, sparse):
            self._try(f"Kernels, {subject.name}", partial(trials.kernels, subject, device))
            compare = partial(trials.graphs_against_eager, subject, device)
            self._try(f"Graphs against eager steps, {subject.name}", compare, is_long=True)
            self._try(f"Profile, {subject.name}", partial(self._profile, subject), is_long=True)
            self._judge("Gate", subject, judging.gate)
            self._judge("Whole steps", subject, judging.whole_steps)
            if subject is dense:
                self._judge("Decode against the bandwidth", subject, judging.bandwidth_floor)
                self._judge("Attention against the catalog", subject, judging.against_catalog)


def gpu_check(device_name: str, dtype: str, output: Path) -> bool:
    """Whether nothing failed."""
    if output.is_dir():
        raise InputError(f"{output} is a folder. Name the file to write.")
    device = open_named_device(device_name, dtype, cpu_bytes=CPU_BYTES)
    device.require_unshared()
    print(f"Checking {device.name} in {device.precision}, with torch {torch.__version__}.", flush=True)
    check = Check(device, output)
    check.run()
    statuses = [verdict.status for verdict in check.verdicts.values()]
    failed, skipped = statuses.count(Status.FAIL), statuses.count(Status.SKIP)
    print(
        f"Of {len(statuses)} checks, {failed} failed and {skipped} were skipped. All that was measured is in {output}."
    )
    return not failed
