from inferlab.formats.traces import TRACE
from inferlab.prometheus.history import History
from inferlab.records.job import job_of
from inferlab.records.tables import records
from inferlab.studies.calibration.metrics.traffic import rebuilt_day

with job_of(globals()) as job:
    history = History(records(job.read("scraped"))[0], job.read("intervals"), job.read("histograms"))
    job.write("day", TRACE, rebuilt_day(history, job.read("fleet")["traffic_burstiness"].iloc[0]))
