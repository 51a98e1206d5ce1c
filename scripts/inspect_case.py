import inferlab.quick_start  # noqa: F401
from inferlab.architecture.hub import PinnedModel
from inferlab.architecture.sizing import SIZING
from inferlab.records.job import job_of
from inferlab.studies.dissect.inspect import inspect_case
from inferlab.studies.dissect.settings import Prompt
from inferlab.studies.dissect.tables import MODEL_FACTS, PARTS, TENSORS, TOKENS

SCHEMAS = {"facts": MODEL_FACTS, "sizing": SIZING, "tensors": TENSORS, "tokens": TOKENS, "parts": PARTS}

with job_of(globals()) as job:
    tables = inspect_case(PinnedModel.of(job.read("model")), job.setting("prompt", Prompt), job.spec["run"])
    for name, schema in SCHEMAS.items():
        job.write(name, schema, tables[name])
