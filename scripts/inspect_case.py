import inferlab.quick_start  # noqa: F401
from inferlab.architecture.hub import PinnedModel
from inferlab.architecture.sizing import SIZING
from inferlab.records.job import job_of
from inferlab.records.stamp import read_stamp
from inferlab.studies.dissect.inspect import inspect_case
from inferlab.studies.dissect.tables import MODEL_FACTS, TENSORS

SCHEMAS = {"facts": MODEL_FACTS, "sizing": SIZING, "tensors": TENSORS}

with job_of(globals()) as job:
    prompt_tokens, no_tokenizer = len(job.read("tokens")), None
    if not prompt_tokens:
        no_tokenizer = (read_stamp(job.input.tokens) or {}).get("no_tokenizer", "there is no tokenizer")
    tables = inspect_case(PinnedModel.of(job.read("model")), prompt_tokens, no_tokenizer)
    for name, schema in SCHEMAS.items():
        job.write(name, schema, tables[name])
