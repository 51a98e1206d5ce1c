import inferlab.quick_start  # noqa: F401
from inferlab.architecture.config import read_config, shape_of
from inferlab.architecture.hub import PinnedModel
from inferlab.hardware.job_device import open_job_device
from inferlab.pipeline.measuring import measure_unless_stored
from inferlab.records.job import Job
from inferlab.studies.profile.engine_timer import engine_timer
from inferlab.studies.profile.measure_dense import measure_dense
from inferlab.studies.profile.settings import DenseGrid
from inferlab.studies.profile.sweep import Sweep, Visits
from inferlab.studies.profile.tables import DENSE_SAMPLES


def measure(job: Job) -> None:
    device = open_job_device(job)
    config = read_config(PinnedModel.of(job.read("model")).folder())
    sweep = Sweep(
        device,
        engine_timer(shape_of(config), device),
        job.setting("timing", Visits),
        job.journal(),
        tracks_drift=True,
    )
    grid = job.setting("grid", DenseGrid)
    samples = [
        row for tp in job.spec["tensor_parallel"] for row in measure_dense(config, tp, grid, device, sweep)
    ]
    job.write("samples", DENSE_SAMPLES, samples)


measure_unless_stored(globals(), measure)
