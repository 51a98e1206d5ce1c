from inferlab.records.job import job_of
from inferlab.studies.profile.analyze import quality
from inferlab.studies.profile.tables import QUALITY

with job_of(globals()) as job:
    parts = {part: job.read(part) for part in ("attention", "dense", "steps")}
    job.write("quality", QUALITY, [quality(part, samples) for part, samples in parts.items() if len(samples)])
