from inferlab.hardware.job_device import open_job_device
from inferlab.hardware.timers import operator_timer
from inferlab.records.job import job_of
from inferlab.studies.profile.measure_ceilings import measure_ceilings
from inferlab.studies.profile.settings import Timing
from inferlab.studies.profile.sweep import Sweep
from inferlab.studies.profile.tables import CEILING_SAMPLES

with job_of(globals()) as job:
    device = open_job_device(job)
    sweep = Sweep(device, operator_timer(device), job.setting("timing", Timing), job.journal())
    job.write("samples", CEILING_SAMPLES, measure_ceilings(device, sweep))
