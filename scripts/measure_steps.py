import inferlab.quick_start  # noqa: F401
from inferlab.architecture.config import read_config
from inferlab.architecture.hub import PinnedModel
from inferlab.hardware.job_device import open_job_device
from inferlab.hardware.timers import WallTimer
from inferlab.records.job import job_of
from inferlab.studies.profile.measure_steps import measure_steps
from inferlab.studies.profile.settings import StepGrid, Timing
from inferlab.studies.profile.sweep import Sweep
from inferlab.studies.profile.tables import STEP_SAMPLES

with job_of(globals()) as job:
    device = open_job_device(job)
    config = read_config(PinnedModel.of(job.read("model")).folder())
    sweep = Sweep(device, WallTimer(device), job.setting("timing", Timing), job.journal())
    job.write("samples", STEP_SAMPLES, measure_steps(config, job.setting("grid", StepGrid), device, sweep))
