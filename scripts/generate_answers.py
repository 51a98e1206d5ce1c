import inferlab.quick_start  # noqa: F401
from inferlab.engine.settings import SamplerSettings
from inferlab.records.job import job_of
from inferlab.studies.sampling.measure import answer_embedded
from inferlab.studies.sampling.plan import plan_cells
from inferlab.studies.sampling.settings import Generating
from inferlab.studies.sampling.sweep import Sweep
from inferlab.studies.sampling.tables import ANSWERS

with job_of(globals()) as job:
    generating = job.setting("generating", Generating)
    samplers = {job.wildcards.setting: job.setting("sampler", SamplerSettings)}
    sweep = Sweep(plan_cells(job.input.prompts, generating), samplers, generating.stop_early)
    answer_embedded(job, sweep, sweep.first_round, generating.max_new_tokens)
    job.write("answers", ANSWERS, sweep.answers())
