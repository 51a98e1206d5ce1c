from inferlab.architecture.shape import ModelShape
from inferlab.formats.timing_tables import ATTENTION, DENSE
from inferlab.formats.timings import read_timings
from inferlab.records.job import job_of

with job_of(globals()) as job:
    shape = ModelShape.of(job.read("shape")) if job.input.get("shape") else None
    timings = read_timings(list(job.input.files), shape, job.spec["select"])
    job.write("attention", ATTENTION, timings.attention)
    job.write("dense", DENSE, timings.dense)
