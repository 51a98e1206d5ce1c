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
    trace, probes = prepare_trace(job.input.get("file"), job.setting("workload", Workload)), []
    for index, deployment in enumerate(progress(search.deployments(), "Capacity")):
        # A replica with few requests would spend the probe draining, and look slow.
        offered = at_one_a_second(trace.head(search.requests), search.requests * deployment.replicas)
        probes += journal.once(index, partial(probe_rates, offered, deployment, evidence, search.objectives))
    job.write("probes", PROBES, probes)
