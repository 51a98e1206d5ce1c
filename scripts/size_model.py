import inferlab.quick_start  # noqa: F401
from inferlab.architecture.config import read_config
from inferlab.architecture.hub import PinnedModel
from inferlab.architecture.layers import sizing_of
from inferlab.architecture.sizing import SIZING
from inferlab.records.job import job_of

with job_of(globals()) as job:
    job.write("sizing", SIZING, sizing_of(read_config(PinnedModel.of(job.read("model")).folder())).rows())
