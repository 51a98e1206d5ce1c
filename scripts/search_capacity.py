from functools import partial

from inferlab.records.job import job_of
from inferlab.records.journal import progress
from inferlab.studies.replay.basis import basis_of, inputs_of
from inferlab.studies.replay.capacity import probe_rates, require_rate
from inferlab.studies.replay.settings import Configurations, Workload
from inferlab.studies.replay.tables import PROBES
from inferlab.studies.replay.workload import prepare_trace

with job_of(globals()) as job:
    search = job.setting("configurations", Configurations)
    timings, sizing = inputs_of(job)
    trace = prepare_trace(job.input.get("file"), job.setting("workload", Workload))
    require_rate(trace, job.input.get("file"))
    journal, probes = job.journal(), []
    for index, deployment in enumerate(progress(search.deployments(), "Capacity")):
        basis = basis_of(timings, sizing, deployment)
        probes += journal.once(index, partial(probe_rates, trace, basis, search.objectives, search.requests))
    job.write("probes", PROBES, probes)
