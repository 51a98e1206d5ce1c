from inferlab.architecture.described import shape_at
from inferlab.architecture.hub import PinnedModel
from inferlab.architecture.shape_table import SHAPE
from inferlab.records.job import job_of

with job_of(globals()) as job:
    job.write("shape", SHAPE, [shape_at(PinnedModel.of(job.read("model")).folder())._asdict()])
