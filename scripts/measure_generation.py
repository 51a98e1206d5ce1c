from inferlab.client.job_server import job_client
from inferlab.formats.traces import read_trace
from inferlab.pipeline.measuring import measure_unless_stored
from inferlab.records.job import Job
from inferlab.studies.concurrency.measure_generation import measure_generation, sweep_plans, trace_plan
from inferlab.studies.concurrency.settings import Generation
from inferlab.studies.concurrency.tables import REQUESTS, WINDOWS


async def measure(job: Job) -> None:
    settings = job.setting("loads", Generation)
    plans = sweep_plans(settings)
    if "file" in job.input:
        plans.append(trace_plan("trace", read_trace(job.input.file, stated=settings.layout)))
    async with job_client(job) as client:
        requests, windows = await measure_generation(client, plans, settings.seed, job.journal())
    job.write("requests", REQUESTS, requests)
    job.write("generation_windows", WINDOWS, windows)


measure_unless_stored(globals(), measure)
