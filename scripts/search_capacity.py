from functools import partial

from inferlab.records.job import job_of
from inferlab.records.journal import progress
from inferlab.scenario.basis import basis_of
from inferlab.scenario.settings import Workload
from inferlab.scenario.sources import drafter_of, timings_of
from inferlab.scenario.traffic import require_rate
from inferlab.scenario.workload import prepare_trace
from inferlab.studies.replay.capacity import probe_rates
from inferlab.studies.replay.settings import Configurations
from inferlab.studies.replay.tables import PROBES

with job_of(globals()) as job:
    search = job.setting("configurations", Configurations)
    timings, workload = timings_of(job, job.spec["timings"]), job.setting("workload", Workload)
    trace = prepare_trace(job.input.get("file"), workload, log_loads=job.spec["log_loads"])
    require_rate(trace, job.input.get("file"))
    drafter = drafter_of(job, search.speculation)
    journal, probes = job.journal(), []
    for index, deployment in enumerate(progress(search.deployments(), "Capacity")):
        basis = basis_of(timings, deployment, drafter=drafter)
        probes += journal.once(
            index, partial(probe_rates, trace, basis, search.objectives, search.requests, workload.rate_scale)
        )
    job.write("probes", PROBES, probes)
