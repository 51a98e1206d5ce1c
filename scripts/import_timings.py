from inferlab.architecture.shape import ModelShape
from inferlab.formats.timing_origin import read_origin, require_model
from inferlab.formats.timing_tables import ATTENTION, DENSE, STEPS
from inferlab.formats.timings import read_timings, read_whole_steps
from inferlab.records.job import job_of

with job_of(globals()) as job:
    files, shape = list(job.input.files), None
    origin = read_origin(files)
    if job.input.get("shape"):
        shape = ModelShape.of(job.read("shape"))
        require_model(origin, next(iter(job.models)), shape)
    if origin.device:
        job.measures_on({"device": "imported", "name": origin.device})
    timings = read_timings(files, shape, job.spec["select"])
    job.write("attention", ATTENTION, timings.attention)
    job.write("dense", DENSE, timings.dense)
    job.write("steps", STEPS, read_whole_steps(files))
