import asyncio

from inferlab.client.job_server import job_client
from inferlab.formats.traces import read_trace
from inferlab.records.job import Job, job_of
from inferlab.studies.concurrency.measure_generation import measure_generation, sweep_plans, trace_plan
from inferlab.studies.concurrency.settings import Generation
from inferlab.studies.concurrency.tables import REQUESTS, WINDOWS


async def measure(job: Job) -> None:
    settings = job.setting("loads", Generation)
    traces = [read_trace(path, stated=settings.layout) for path in job.input.trace]
    plans = sweep_plans(settings) + [trace_plan("trace", trace) for trace in traces]
    async with job_client(job) as client:
        requests, windows = await measure_generation(client, plans, settings.seed, job.journal())
    job.write("requests", REQUESTS, requests)
    job.write("generation_windows", WINDOWS, windows)


with job_of(globals()) as job:
    asyncio.run(measure(job))
