import asyncio

from inferlab.client.acceptance import acceptance_counts
from inferlab.client.job_server import job_client
from inferlab.records.acceptance import COUNTS
from inferlab.records.job import Job, job_of
from inferlab.records.tables import Row


async def read_counters(job: Job) -> Row:
    async with job_client(job) as client:
        return acceptance_counts(await client.page("/metrics"), client.server.url)


with job_of(globals()) as job:
    job.write("acceptance", COUNTS, [asyncio.run(read_counters(job))])
