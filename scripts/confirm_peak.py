from inferlab.client.job_server import job_client
from inferlab.pipeline.measuring import MeasuringJob, measure_unless_stored
from inferlab.studies.calibration.expected_peak import ExpectedPeak, expected_peak
from inferlab.studies.calibration.peak import real_loads
from inferlab.studies.calibration.tables import SENT_LOADS
from inferlab.studies.replay.settings import Configurations


async def measure(job: MeasuringJob) -> None:
    search, loads = job.setting("configurations", Configurations), []
    expected = expected_peak(job, search.deployments(), search.objectives)
    if isinstance(expected, ExpectedPeak):
        async with job_client(job) as client:
            caps = job.spec["confirm_s"], job.spec["max_concurrency"]
            loads = await real_loads(client, expected.trial, expected.edge_per_s, *caps)
    else:
        job.measures_nothing()
    job.write("loads", SENT_LOADS, loads)


measure_unless_stored(globals(), measure)
