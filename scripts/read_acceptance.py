from inferlab.client.acceptance import acceptance_counts
from inferlab.client.job_server import job_client
from inferlab.pipeline.measuring import measure_unless_stored
from inferlab.records.acceptance import COUNTS
from inferlab.records.job import Job


async def measure(job: Job) -> None:
    async with job_client(job) as client:
        counts = acceptance_counts(await client.page("/metrics"), client.server.shown_url())
    job.write("acceptance", COUNTS, [counts])


measure_unless_stored(globals(), measure)
