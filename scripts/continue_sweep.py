from inferlab.engine.settings import SamplerSettings
from inferlab.pipeline.measuring import measure_unless_stored
from inferlab.records.job import Job
from inferlab.records.tables import records
from inferlab.studies.sampling.answering import answer
from inferlab.studies.sampling.plan import plan_cells
from inferlab.studies.sampling.settings import Generating
from inferlab.studies.sampling.sweep import Rounds, Sweep
from inferlab.studies.sampling.tables import ANSWERS


def measure(job: Job) -> None:
    generating = job.setting("generating", Generating)
    samplers = dict(job.setting("samplers", list[tuple[str, SamplerSettings]]))
    cells = plan_cells(job.input.prompts, generating)
    sweep = Sweep(cells, samplers, generating.stop_early, records(job.read("answers")))
    if sweep.next_round():  # or else the first round settled it, and neither model nor server is needed
        answer(job, Rounds(sweep.next_round, sweep.take))
    job.write("swept", ANSWERS, sweep.answers(), cells=len(cells))


measure_unless_stored(globals(), measure)
