import inferlab.quick_start  # noqa: F401
from inferlab.architecture.hub import PinnedModel
from inferlab.engine.batching import Engine
from inferlab.engine.settings import EngineSettings, SamplerSettings
from inferlab.formats.prompts import read_prompts
from inferlab.hardware.job_device import open_job_device
from inferlab.records.job import job_of
from inferlab.studies.sampling.measure import encode_prompts, generate_embedded
from inferlab.studies.sampling.plan import plan_cells
from inferlab.studies.sampling.settings import Generating
from inferlab.studies.sampling.tables import ANSWERS

with job_of(globals()) as job:
    generating, settings = job.setting("generating", Generating), job.setting("engine", EngineSettings)
    prompts, budget = read_prompts(job.input.prompts, generating.max_prompts), generating.max_new_tokens
    engine = Engine.load(
        PinnedModel.of(job.read("model")).folder(), settings, open_job_device(job, is_timed=False)
    )
    tokens = encode_prompts(prompts, job.input.prompts, engine.tokenizer, settings, budget)
    cells, journal = plan_cells(prompts, generating), job.journal()
    generate_embedded(engine, cells, tokens, job.setting("sampler", SamplerSettings), budget, journal)
    job.write(
        "answers", ANSWERS, [cell.columns(job.wildcards.setting) | journal[cell.key()][0] for cell in cells]
    )
