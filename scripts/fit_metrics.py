from inferlab.architecture.shape import ModelShape
from inferlab.architecture.sizing import Sizing
from inferlab.formats.traces import TRACE
from inferlab.prometheus.history import History
from inferlab.records.job import job_of
from inferlab.records.tables import records
from inferlab.studies.calibration.metrics.fit import fit_metrics
from inferlab.studies.calibration.metrics.tables import FLEET, TIMELINE, WINDOW_ERRORS, WINDOWS
from inferlab.timings.learned.hosting import Hosting
from inferlab.timings.learned.settings import Gating
from inferlab.timings.learned.tables import COSTS, FIT

with job_of(globals()) as job:
    history = History(records(job.read("scraped"))[0], job.read("intervals"), job.read("histograms"))
    is_described = job.input.get("shape")
    model = (ModelShape.of(job.read("shape")), Sizing.of(job.read("timed_sizing"))) if is_described else None
    fitted = fit_metrics(history, job.setting("fitting", Gating), job.setting("hosting", Hosting), model)
    job.write("costs", COSTS, fitted.costs)
    job.write("fit", FIT, [fitted.fit | {"timings": job.wildcards.timings}])
    job.write("traffic", TRACE, fitted.traffic)
    job.write("fleet", FLEET, fitted.fleet)
    job.write("timeline", TIMELINE, fitted.timeline)
    job.write("windows", WINDOWS, fitted.windows)
    job.write("window_errors", WINDOW_ERRORS, fitted.window_errors)
