from inferlab.records.job import job_of
from inferlab.records.stamp import read_stamp
from inferlab.studies.profile.analyze import quality
from inferlab.studies.profile.tables import QUALITY

with job_of(globals()) as job:
    parts = {part: job.read(part) for part in ("attention", "dense", "steps")}
    slower = {"slower_because": (read_stamp(job.input.attention) or {}).get("slower_because")}
    job.write(
        "quality",
        QUALITY,
        [quality(part, samples) | slower for part, samples in parts.items() if len(samples)],
    )
