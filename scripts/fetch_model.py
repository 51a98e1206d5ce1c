from inferlab.architecture.hub import MODEL, pin_model
from inferlab.records.job import job_of

with job_of(globals()) as job:
    pinned = pin_model(job.spec["model"], job.wildcards.part)
    job.models[pinned.model] = pinned.revision
    job.write("model", MODEL, [pinned._asdict()])
