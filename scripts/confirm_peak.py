from inferlab.client.job_server import job_client
from inferlab.pipeline.measuring import MeasuringJob, measure_unless_stored
from inferlab.studies.calibration.expected_peak import LEAST_LOADS, expected_peak, predicted_peak
from inferlab.studies.calibration.peak_sending import real_loads
from inferlab.studies.calibration.tables import SENT_LOADS
from inferlab.studies.replay.settings import Configurations


async def measure(job: MeasuringJob) -> None:
    search, confirm_s, loads = job.setting("configurations", Configurations), job.spec["confirm_s"], []
    predicted = predicted_peak(job, search.deployments(), search.objectives)
    expected = None if isinstance(predicted, str) else expected_peak(*predicted, confirm_s)
    if expected and LEAST_LOADS * expected.load_s() <= confirm_s:
        async with job_client(job) as client:
            loads = await real_loads(client, expected, confirm_s, job.spec["max_concurrency"])
    else:
        job.measures_nothing()
    job.write("loads", SENT_LOADS, loads)


measure_unless_stored(globals(), measure)
