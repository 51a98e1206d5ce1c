import asyncio

import inferlab.quick_start  # noqa: F401
from inferlab.engine.settings import SamplerSettings
from inferlab.records.job import job_of
from inferlab.records.tables import records
from inferlab.studies.sampling.plan import plan_cells
from inferlab.studies.sampling.settings import Generating
from inferlab.studies.sampling.sweep import Sweep
from inferlab.studies.sampling.tables import ANSWERS

with job_of(globals()) as job:
    generating = job.setting("generating", Generating)
    samplers = dict(job.setting("samplers", list[tuple[str, SamplerSettings]]))
    cells = plan_cells(job.input.prompts, generating)
    sweep = Sweep(cells, samplers, generating.stop_early, records(job.read("answers")))
    # Where the first round settled it, neither the model nor the server is needed.
    if sweep.next_round() and "server" in job.spec:
        from inferlab.studies.sampling.measure_remotely import answer_remotely

        asyncio.run(answer_remotely(job, sweep, sweep.next_round, generating.max_new_tokens))
    elif sweep.next_round():
        from inferlab.studies.sampling.measure import answer_embedded

        answer_embedded(job, sweep, sweep.next_round, generating.max_new_tokens)
    job.write("swept", ANSWERS, sweep.answers(), cells=len(cells))
