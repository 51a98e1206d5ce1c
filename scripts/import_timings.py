from inferlab.architecture.shape import ModelShape
from inferlab.formats.timing_origin import read_origin, require_model
from inferlab.formats.timing_tables import ATTENTION, DENSE, STEPS, WINDOWED
from inferlab.formats.timings import read_timings, read_whole_steps, read_windowed, states_heads
from inferlab.records.job import job_of

with job_of(globals()) as job:
    files, shape = list(job.input.files), None
    origin = read_origin(files)
    if job.input.get("shape"):
        shape = ModelShape.of(job.read("shape"))
        require_model(origin, next(iter(job.models)), shape)
    if device := job.spec["gpu"] or origin.device:
        job.measures_on({"device": "imported", "name": device})
    timings = read_timings(files, shape, job.spec["select"])
    doubts = [f"{name} was not read, since it is named like a stray copy" for name in job.spec["ignored"]]
    if shape and origin.model is None and not states_heads(files):
        doubts.append(
            "the files name no model and no head counts, so nothing confirms that they are of this model"
        )
    job.write("attention", ATTENTION, timings.attention)
    job.write("dense", DENSE, timings.dense, doubts=doubts, is_16_bit=origin.is_16_bit)
    job.write("steps", STEPS, read_whole_steps(files))
    job.write("windowed", WINDOWED, read_windowed(files))
