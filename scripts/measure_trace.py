import inferlab.quick_start  # noqa: F401
from inferlab.architecture.config import read_config
from inferlab.architecture.hub import PinnedModel
from inferlab.engine.settings import EngineSettings
from inferlab.hardware.job_device import open_job_device
from inferlab.records.job import job_of
from inferlab.studies.replay.measure import measure_trace
from inferlab.studies.replay.tables import MEASURED

with job_of(globals()) as job:
    config = read_config(PinnedModel.of(job.read("model")).folder())
    settings = job.setting("engine", EngineSettings)
    device = open_job_device(job)
    measured = measure_trace(job.read("trace"), config, settings, device, job.spec.get("concurrency"))
    job.write("measured", MEASURED, measured)
