import inferlab.quick_start  # noqa: F401
from inferlab.architecture.hub import PinnedModel
from inferlab.records.job import job_of
from inferlab.studies.dissect.prepare import prepare_case
from inferlab.studies.dissect.settings import Prompt
from inferlab.studies.dissect.tables import PARTS, TOKENS

with job_of(globals()) as job:
    prepared = prepare_case(PinnedModel.of(job.read("model")), job.setting("prompt", Prompt), job.spec["run"])
    job.write("tokens", TOKENS, prepared.tokens, no_tokenizer=prepared.no_tokenizer)
    job.write("parts", PARTS, prepared.parts)
