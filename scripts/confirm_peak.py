import asyncio

from inferlab.client.job_server import job_client
from inferlab.records.job import Job, job_of
from inferlab.records.tables import Row
from inferlab.simulator.basis import basis_of
from inferlab.simulator.settings import Workload
from inferlab.simulator.sources import timings_of
from inferlab.simulator.workload import prepare_trace
from inferlab.studies.calibration import peak
from inferlab.studies.calibration.tables import PEAK, PEAK_LOADS
from inferlab.studies.replay.settings import Configurations


async def confirm(job: Job) -> tuple[list[Row], Row]:
    search, timings = job.setting("configurations", Configurations), timings_of(job, job.spec["timings"])
    bases = [basis_of(timings, deployment) for deployment in search.deployments()]
    predicted = peak.predicted_peak(bases, job.read("probes"))
    if isinstance(predicted, str):
        return [], {"unconfirmed": predicted}
    basis, rate = predicted
    trace = prepare_trace(job.input.get("file"), job.setting("workload", Workload))
    trial = peak.Trial(peak.short_trace(trace, rate, job.spec["confirm_s"]), basis, search.objectives)
    if (edge := trial.edge(rate)) is None:
        return [], {"predicted_per_s": rate, "unconfirmed": peak.TOO_SHORT}
    async with job_client(job) as client:
        loads = await peak.real_loads(client, trial, edge, job.spec["confirm_s"], job.spec["max_concurrency"])
    return loads, peak.confirmation(loads, rate, edge, search.objectives)


with job_of(globals()) as job:
    loads, row = asyncio.run(confirm(job))
    job.write("loads", PEAK_LOADS, loads)
    job.write("peak", PEAK, [row | {"search": job.wildcards.search, "timings": job.spec["timings"]}])
