import inferlab.quick_start  # noqa: F401
from inferlab.architecture.config import read_config, shape_of
from inferlab.architecture.hub import PinnedModel
from inferlab.architecture.shape import SHAPE
from inferlab.records.job import job_of

with job_of(globals()) as job:
    config = read_config(PinnedModel.of(job.read("model")).folder())
    job.write("shape", SHAPE, [shape_of(config)._asdict()])
