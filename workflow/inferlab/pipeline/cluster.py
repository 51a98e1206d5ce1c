"""What a job asks of a cluster."""

import os
import shutil
import subprocess
from collections.abc import Callable
from functools import cache
from typing import Any

from inferlab.pipeline.config import Config
from inferlab.records.fingerprint import PACKAGE
from inferlab.tasks.task import Task


def share_the_package() -> None:
    """A conda environment holds only the pins, and finds inferlab by this: see envs/environment.post-deploy.sh."""
    os.environ.update(INFERLAB_PARENT=str(PACKAGE.parent))


@cache
def _gpus(device: str) -> int:
    """With `auto`, one if the cluster has any. The job itself then sees what its node has."""
    if device != "auto":
        return int(device != "cpu")
    if not shutil.which("sinfo"):
        return 1
    listing = subprocess.run(["sinfo", "--noheader", "--format=%G"], capture_output=True, text=True).stdout
    return int("gpu" in listing)


def timing_resources(config: Config, task_of: Callable[[Any], Task], workflow: Any) -> dict[str, Any]:
    def runtime(wildcards: Any) -> Any:
        return task_of(wildcards).spec.get("runtime", config.runtime())

    def gpus(wildcards: Any) -> int:
        server = task_of(wildcards).server
        runs_a_model = server is None or config.servers[server].launch
        return _gpus(runtime(wildcards)["device"]) if runs_a_model and not workflow.local_exec else 0

    return {
        "gpu": gpus,
        "cpus_per_task": lambda wildcards: max(runtime(wildcards)["threads"], workflow.cores),
        "mem_mb": lambda wildcards, attempt: 8000 * attempt,
        "runtime": lambda wildcards, attempt: 60 * attempt,
        "exclusive": 1,
        "slurm_extra": "'--exclusive'",
    }
