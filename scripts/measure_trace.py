import inferlab.quick_start  # noqa: F401
from inferlab.architecture.config import read_config
from inferlab.architecture.hub import PinnedModel
from inferlab.engine.settings import EngineSettings
from inferlab.hardware.job_device import open_job_device
from inferlab.pipeline.measuring import measure_unless_stored
from inferlab.records.job import Job
from inferlab.studies.replay.measure import measure_trace
from inferlab.studies.replay.tables import MEASURED


def measure(job: Job) -> None:
    config = read_config(PinnedModel.of(job.read("model")).folder())
    settings = job.setting("engine", EngineSettings)
    device = open_job_device(job)
    measured = measure_trace(
        job.read("trace"), config, settings, device, job.spec["concurrency"], job.read("profiled")
    )
    job.write("measured", MEASURED, measured)


measure_unless_stored(globals(), measure)
