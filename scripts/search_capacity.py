from functools import partial

from inferlab.records.job import job_of
from inferlab.records.journal import progress
from inferlab.scenario.demand import Demand
from inferlab.scenario.scenario import Scenario
from inferlab.scenario.sources import drafter_of, timings_of
from inferlab.scenario.trace import prepare_trace
from inferlab.scenario.traffic import Traffic
from inferlab.studies.replay.analyze import reading_of
from inferlab.studies.replay.capacity import probe_rates
from inferlab.studies.replay.settings import Configurations
from inferlab.studies.replay.tables import PROBES

with job_of(globals()) as job:
    search = job.setting("configurations", Configurations)
    traffic, source = job.setting("workload", Traffic), job.input.get("file")
    trace = prepare_trace(source, traffic, job.spec["log_loads"])
    timings, demand = timings_of(job, job.spec["timings"]), Demand.of(trace, traffic, source)
    drafter = drafter_of(job, search.speculation)
    journal, probes = job.journal(), []
    for index, deployment in enumerate(progress(search.deployments(), "Capacity")):
        scenario = Scenario.of(timings, deployment, demand, search.objectives, drafter)
        for device in scenario.catalog_devices():
            job.measures_on(device)
        probes += journal.once(index, partial(probe_rates, scenario, search.requests, search.swept()))
    job.write("probes", PROBES, [row | reading_of(trace) for row in probes])
