import inferlab.quick_start  # noqa: F401
from inferlab.architecture.hub import PinnedModel
from inferlab.hardware.device import open_device
from inferlab.records.job import job_of
from inferlab.records.previous import require_same_device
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

with job_of(globals()) as job:
    pinned, prompt = PinnedModel.of(job.read("model")), job.read("tokens")["token_id"].tolist()
    device = open_device(job.setting("runtime", Runtime))
    device.require_unshared()
    require_same_device(job.output.stages, device.describe())
    tables = measure_case(pinned, prompt, job.setting("drawing", Drawing), device=device, **job.spec["sizes"])
    if "stages" in tables:  # or else nothing ran, and the report must not name this device
        job.measures_on(device.describe())
    for name, schema in SCHEMAS.items():
        job.write(name, schema, tables.get(name, []))
