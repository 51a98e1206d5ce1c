from inferlab.architecture.shape import ModelShape
from inferlab.hardware.job_device import open_job_device
from inferlab.pipeline.measuring import measure_unless_stored
from inferlab.records.job import Job
from inferlab.studies.profile.engine_timer import engine_timer, why_slower
from inferlab.studies.profile.measure_attention import attention_points
from inferlab.studies.profile.settings import Grid
from inferlab.studies.profile.sweep import Sweep, Visits
from inferlab.studies.profile.tables import ATTENTION_SAMPLES


def measure(job: Job) -> None:
    device = open_job_device(job)
    shape, grid = ModelShape.of(job.read("shape")), job.setting("grid", Grid)
    points = attention_points(grid, job.spec["tensor_parallel"], shape, device)
    journal = job.journal()
    sweep = Sweep(device, engine_timer(shape, device), job.setting("timing", Visits), journal)
    if job.spec["budget_s"]:
        from inferlab.studies.profile.measure_adaptively import measure_adaptively  # it imports scikit-learn

        samples = measure_adaptively(points, sweep, journal, job.spec["budget_s"], job.spec["gate_mape_pct"])
    else:
        samples = sweep.run(points, "Attention")
    job.write(
        "samples",
        ATTENTION_SAMPLES,
        samples,
        slower_because=why_slower(shape, device),
        device_memory_gib=device.memory_gib(),
    )


measure_unless_stored(globals(), measure)
