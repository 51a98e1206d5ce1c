from inferlab.hardware.job_device import open_job_device
from inferlab.hardware.timers import operator_timer
from inferlab.pipeline.measuring import measure_unless_stored
from inferlab.records.job import Job
from inferlab.studies.profile.measure_ceilings import measure_ceilings
from inferlab.studies.profile.sweep import Sweep, Visits
from inferlab.studies.profile.tables import CEILING_SAMPLES


def measure(job: Job) -> None:
    device = open_job_device(job)
    sweep = Sweep(device, operator_timer(device), job.setting("timing", Visits), job.journal())
    job.write("samples", CEILING_SAMPLES, measure_ceilings(device, sweep))


measure_unless_stored(globals(), measure)
