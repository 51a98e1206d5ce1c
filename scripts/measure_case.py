import inferlab.quick_start  # noqa: F401
from inferlab.architecture.hub import PinnedModel
from inferlab.hardware.device import open_device
from inferlab.pipeline.measuring import MeasuringJob, measure_unless_stored
from inferlab.settings import Runtime
from inferlab.studies.dissect.measure import measure_case
from inferlab.studies.dissect.settings import Drawing
from inferlab.studies.dissect.tables import ANSWERS, DISTRIBUTION, EMBEDDINGS, STAGES, TIMES

SCHEMAS = {
    "stages": STAGES,
    "distribution": DISTRIBUTION,
    "embeddings": EMBEDDINGS,
    "answers": ANSWERS,
    "times": TIMES,
}


def measure(job: MeasuringJob) -> None:
    pinned, prompt = PinnedModel.of(job.read("model")), job.read("tokens")["token_id"].tolist()
    device = open_device(job.setting("runtime", Runtime))
    device.require_unshared()
    tables = measure_case(pinned, prompt, job.setting("drawing", Drawing), device=device, **job.spec["sizes"])
    if "stages" in tables:
        job.measures_on(device.describe())
    else:
        job.measures_nothing()
    for name, schema in SCHEMAS.items():
        job.write(name, schema, tables.get(name, []))


measure_unless_stored(globals(), measure)
