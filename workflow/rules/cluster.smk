import subprocess
from functools import cache

from inferlab.client.settings import EMBEDDED

# The conda environment holds the pins. inferlab itself is found through this: see envs/environment.post-deploy.sh.
os.environ["INFERLAB_PARENT"] = str(PACKAGE.parent)


@cache
def gpus_of_a_timing_job():
    """With `auto`, one if the cluster has any. The job itself then sees what its node has."""
    if CONFIG.device != "auto":
        return int(CONFIG.device != "cpu")
    if not shutil.which("sinfo"):
        return 1
    return int(
        "gpu" in subprocess.run(["sinfo", "--noheader", "--format=%G"], capture_output=True, text=True).stdout
    )


def timing_resources(server=EMBEDDED):
    """For a job that times something. The others get a profile's default resources."""

    def on_a_cluster(amount):  # which is not yet known while the workflow is parsed
        return lambda wildcards, attempt: None if workflow.local_exec else amount(attempt)

    runs_a_model = server == EMBEDDED or CONFIG.servers[server].launch
    return {
        "gpu": on_a_cluster(lambda _: gpus_of_a_timing_job() if runs_a_model else 0),
        "cpus_per_task": on_a_cluster(lambda _: max(CONFIG.threads, workflow.cores)),
        "mem_mb": on_a_cluster(lambda attempt: 8000 * attempt),
        "runtime": on_a_cluster(lambda attempt: 60 * attempt),
        "exclusive": on_a_cluster(lambda _: 1),
        "slurm_extra": on_a_cluster(lambda _: "'--exclusive'"),
    }
