from inferlab.architecture.shape import ModelShape
from inferlab.formats.timing_tables import ATTENTION, DENSE, STEPS, WINDOWED
from inferlab.records.job import job_of
from inferlab.timings.operators.imported import read_imported

with job_of(globals()) as job:
    shape = ModelShape.of(job.read("shape")) if job.input.get("shape") else None
    imported = read_imported(list(job.input.files), next(iter(job.models), None), shape, job.spec)
    device = imported.device
    if device.name:
        job.measures_on({"device": "imported", "name": device.name})
    job.write(
        "attention",
        ATTENTION,
        imported.attention,
        device_memory_gib=device.recorded_gib,
        engine=device.engine,
    )
    job.write("dense", DENSE, imported.dense, doubts=imported.doubts, is_16_bit=imported.is_16_bit)
    job.write("steps", STEPS, imported.steps)
    job.write("windowed", WINDOWED, imported.windowed)
