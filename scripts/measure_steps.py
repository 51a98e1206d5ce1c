import inferlab.quick_start  # noqa: F401
from inferlab.architecture.config import read_config
from inferlab.architecture.hub import PinnedModel
from inferlab.hardware.job_device import open_job_device
from inferlab.hardware.timers import WallTimer
from inferlab.pipeline.measuring import measure_unless_stored
from inferlab.records.job import Job
from inferlab.studies.profile.measure_steps import measure_steps
from inferlab.studies.profile.settings import StepGrid
from inferlab.studies.profile.sweep import Sweep, Visits
from inferlab.studies.profile.tables import STEP_SAMPLES


def measure(job: Job) -> None:
    device = open_job_device(job)
    config = read_config(PinnedModel.of(job.read("model")).folder())
    sweep = Sweep(
        device, WallTimer(device), job.setting("timing", Visits), job.journal(), profiled=job.read("profiled")
    )
    job.write("samples", STEP_SAMPLES, measure_steps(config, job.setting("grid", StepGrid), device, sweep))


measure_unless_stored(globals(), measure)
