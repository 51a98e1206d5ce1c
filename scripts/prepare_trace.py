from inferlab.formats.traces import TRACE
from inferlab.records.job import job_of
from inferlab.scenario.sources import traffic_of_cell
from inferlab.scenario.trace import prepare_trace
from inferlab.studies.replay.analyze import reading_of

with job_of(globals()) as job:
    trace = prepare_trace(job.input.get("file"), traffic_of_cell(job), job.spec["log_loads"])
    job.write("trace", TRACE, trace, reading=reading_of(trace))
