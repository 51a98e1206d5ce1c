from inferlab.client.job_server import job_client
from inferlab.formats.request_logs import LOGGED
from inferlab.pipeline.measuring import measure_unless_stored
from inferlab.records.job import Job
from inferlab.studies.calibration.reprobing import validated_probes
from inferlab.studies.calibration.tables import PROBING
from inferlab.timings.learned.settings import Fitting, Probing, StatedLimits


async def measure(job: Job) -> None:
    async with job_client(job) as client:
        settings, stated = job.setting("probing", Probing), job.setting("limits", StatedLimits)
        requests, found = await validated_probes(client, settings, stated, job.setting("fitting", Fitting))
    job.write("probes", LOGGED, requests)
    job.write("probing", PROBING, [found])


measure_unless_stored(globals(), measure)
