from inferlab.records.job import job_of
from inferlab.records.tables import records
from inferlab.studies.calibration.fit import fit_requests
from inferlab.studies.calibration.tables import ERRORS, HELD_OUT
from inferlab.timings.learned.settings import Fitting
from inferlab.timings.learned.tables import COSTS, FIT

with job_of(globals()) as job:
    settings = job.setting("fitting", Fitting)
    if job.input.get("probes"):
        fitted = fit_requests(job.read("probes"), settings, records(job.read("probing"))[0])
    else:
        fitted = fit_requests(job.read("log"), settings)
    job.write("costs", COSTS, fitted.costs)
    job.write("fit", FIT, [fitted.fit | {"timings": job.wildcards.timings}])
    job.write("held_out", HELD_OUT, fitted.held_out)
    job.write("errors", ERRORS, fitted.errors)
