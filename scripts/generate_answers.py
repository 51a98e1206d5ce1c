from inferlab.engine.settings import SamplerSettings
from inferlab.pipeline.measuring import measure_unless_stored
from inferlab.records.job import Job
from inferlab.studies.sampling.answering import answer
from inferlab.studies.sampling.plan import plan_cells
from inferlab.studies.sampling.settings import Generating
from inferlab.studies.sampling.sweep import Rounds, Sweep
from inferlab.studies.sampling.tables import ANSWERS


def measure(job: Job) -> None:
    generating = job.setting("generating", Generating)
    samplers = {job.wildcards.setting: job.setting("sampler", SamplerSettings)}
    sweep = Sweep(plan_cells(job.input.prompts, generating), samplers, generating.stop_early)
    answer(job, Rounds(sweep.first_round, sweep.take))
    job.write("answers", ANSWERS, sweep.answers())


measure_unless_stored(globals(), measure)
