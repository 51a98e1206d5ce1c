import asyncio

from inferlab.client.job_server import job_client
from inferlab.formats.request_logs import LOGGED
from inferlab.learned.settings import Probing, StatedLimits
from inferlab.records.job import Job, job_of
from inferlab.studies.calibration.probes import probe_server
from inferlab.studies.calibration.tables import PROBING


async def probe(job: Job) -> None:
    async with job_client(job) as client:
        requests, found = await probe_server(
            client, job.setting("probing", Probing), job.setting("limits", StatedLimits)
        )
    job.write("probes", LOGGED, requests)
    job.write("probing", PROBING, [found])


with job_of(globals()) as job:
    asyncio.run(probe(job))
