import shutil
import subprocess
from functools import cache

from inferlab.client.settings import EMBEDDED

# The conda environment holds the pins. inferlab itself is found through this: see envs/environment.post-deploy.sh.
os.environ.update(INFERLAB_PARENT=str(PACKAGE.parent))


@cache
def gpus_of_a_timing_job(device):
    """With `auto`, one if the cluster has any. The job itself then sees what its node has."""
    if device != "auto":
        return int(device != "cpu")
    if not shutil.which("sinfo"):
        return 1
    return int(
        "gpu" in subprocess.run(["sinfo", "--noheader", "--format=%G"], capture_output=True, text=True).stdout
    )


def timing_resources(server_of=lambda wildcards: EMBEDDED, runtime_of=lambda wildcards: CONFIG):
    """For a job that times something. The others get a profile's default resources."""

    def gpus(wildcards):
        server = server_of(wildcards)
        needs_gpu = (server == EMBEDDED or CONFIG.servers[server].launch) and not workflow.local_exec
        return gpus_of_a_timing_job(runtime_of(wildcards).device) if needs_gpu else 0

    return {
        "gpu": gpus,
        "cpus_per_task": lambda wildcards: max(runtime_of(wildcards).threads, workflow.cores),
        "mem_mb": lambda wildcards, attempt: 8000 * attempt,
        "runtime": lambda wildcards, attempt: 60 * attempt,
        "exclusive": 1,
        "slurm_extra": "'--exclusive'",
    }
