from inferlab.records.job import job_of
from inferlab.records.tables import records
from inferlab.studies.calibration.expected_peak import ExpectedPeak, expected_peak
from inferlab.studies.calibration.peak import confirmation
from inferlab.studies.calibration.tables import PEAK, PEAK_LOADS, SENT_LOADS
from inferlab.studies.replay.settings import Configurations

with job_of(globals()) as job:
    search, loads = job.setting("configurations", Configurations), records(job.read("sent")[SENT_LOADS.names])
    found = expected_peak(
        job, search.deployments(), search.objectives, loads[0]["requests"] if loads else None
    )
    if isinstance(found, ExpectedPeak):
        loads = [load | found.trial.predicted(load["rate_per_s"]) for load in loads]
        found = confirmation(loads, found.peak_per_s, found.edge_per_s, search.objectives)
    job.write("loads", PEAK_LOADS, loads)
    job.write("peak", PEAK, [found | {"search": job.wildcards.search, "timings": job.spec["timings"]}])
