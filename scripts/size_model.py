from inferlab.architecture.described import sizing_at
from inferlab.architecture.hub import PinnedModel
from inferlab.architecture.sizing import SIZING
from inferlab.records.job import job_of

with job_of(globals()) as job:
    job.write("sizing", SIZING, sizing_at(PinnedModel.of(job.read("model")).folder()).rows())
