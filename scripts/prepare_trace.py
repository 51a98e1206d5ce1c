from inferlab.formats.traces import TRACE
from inferlab.records.job import job_of
from inferlab.scenario.settings import Workload
from inferlab.scenario.workload import prepare_trace

with job_of(globals()) as job:
    workload = job.setting("workload", Workload)
    trace = prepare_trace(job.input.get("file"), workload, job.spec["concurrency"], job.spec["log_loads"])
    job.write("trace", TRACE, trace)
