from inferlab.architecture.sizing import Sizing
from inferlab.records.job import job_of
from inferlab.records.stamp import read_stamp
from inferlab.records.tables import records
from inferlab.studies.calibration.fit import fit_requests
from inferlab.studies.calibration.speculating import was_speculating
from inferlab.studies.calibration.tables import ERRORS, HELD_OUT
from inferlab.timings.learned.hosting import Hosting
from inferlab.timings.learned.settings import Fitting
from inferlab.timings.learned.tables import COSTS, FIT, REPLICAS

with job_of(globals()) as job:
    settings, hosting = job.setting("fitting", Fitting), job.setting("hosting", Hosting)
    room_tokens = hosting.kv_tokens(Sizing.of(job.read("timed_sizing"))) if hosting.memory_gib() else None
    if job.input.get("probes"):
        speculates = hosting.speculates or was_speculating(read_stamp(job.input.probes) or {})
        probing = records(job.read("probing"))[0]
        fitted = fit_requests(job.read("probes"), settings, probing, room_tokens, speculates)
    else:
        fitted = fit_requests(job.read("log"), settings, None, room_tokens, hosting.speculates)
    job.write("costs", COSTS, fitted.costs)
    job.write("fit", FIT, [fitted.fit | {"timings": job.wildcards.timings}])
    job.write("held_out", HELD_OUT, fitted.held_out)
    job.write("errors", ERRORS, fitted.errors)
    job.write("replicas", REPLICAS, fitted.replicas)
