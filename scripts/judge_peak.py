from inferlab.records.job import job_of
from inferlab.records.tables import Row, records
from inferlab.studies.calibration.expected_peak import predicted_peak
from inferlab.studies.calibration.peak import confirmation, with_prediction
from inferlab.studies.calibration.tables import PEAK, PEAK_LOADS
from inferlab.studies.replay.settings import Configurations

with job_of(globals()) as job:
    search, loads = job.setting("configurations", Configurations), records(job.read("sent"))
    predicted = predicted_peak(job, search.deployments(), search.objectives)
    if isinstance(predicted, str):
        found: Row = {"unconfirmed": predicted}
    else:
        found = confirmation(loads, *predicted, job.spec["confirm_s"])
        loads = [with_prediction(load, predicted[0]) for load in loads]
    job.write("loads", PEAK_LOADS, [{name: load.get(name) for name in PEAK_LOADS.names} for load in loads])
    job.write("peak", PEAK, [found | {"search": job.wildcards.search, "timings": job.spec["timings"]}])
