from inferlab.architecture.hub import MODEL, pin_model
from inferlab.pipeline.measuring import measure_unless_stored
from inferlab.records.job import Job


def measure(job: Job) -> None:
    pinned = pin_model(job.spec["model"], job.wildcards.part)
    job.models[pinned.model] = pinned.revision
    job.write("model", MODEL, [pinned._asdict()])


measure_unless_stored(globals(), measure)
