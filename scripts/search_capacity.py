from functools import partial

from inferlab.records.job import job_of
from inferlab.records.journal import progress
from inferlab.studies.replay.capacity import probe_rates
from inferlab.studies.replay.evidence import Evidence
from inferlab.studies.replay.settings import Configurations, Workload
from inferlab.studies.replay.tables import PROBES
from inferlab.studies.replay.workload import at_one_a_second, prepare_trace

with job_of(globals()) as job:
    search, evidence, journal = job.setting("configurations", Configurations), Evidence.of(job), job.journal()
    trace = at_one_a_second(
        prepare_trace(job.input.get("file"), job.setting("workload", Workload)), search.requests
    )
    probes = [
        row
        for index, deployment in enumerate(progress(search.deployments(), "Capacity"))
        for row in journal.once(index, partial(probe_rates, trace, deployment, evidence, search.objectives))
    ]
    job.write("probes", PROBES, probes)
