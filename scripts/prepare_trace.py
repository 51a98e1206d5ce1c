from inferlab.formats.traces import TRACE
from inferlab.records.job import job_of
from inferlab.scenario.sources import traffic_of_cell
from inferlab.scenario.trace import prepare_trace

with job_of(globals()) as job:
    job.write(
        "trace", TRACE, prepare_trace(job.input.get("file"), traffic_of_cell(job), job.spec["log_loads"])
    )
