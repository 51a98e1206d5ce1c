from inferlab.records.job import job_of
from inferlab.scenario.sources import basis_of_cell
from inferlab.studies.replay.cell import replay_cell
from inferlab.studies.replay.tables import REQUESTS, RUN, TIMELINE

with job_of(globals()) as job:
    trace = job.read("trace")
    basis = basis_of_cell(job)
    is_measured = job.spec["measure"] or trace["measured_ttft_s"].notna().any()
    attention = job.read("attention") if is_measured and job.input.get("attention") else None
    tables = replay_cell(trace, basis, job.spec["concurrency"], attention)
    job.write("requests", REQUESTS, tables.requests)
    job.write("timeline", TIMELINE, tables.timeline)
    job.write("run", RUN, [tables.run | {"cell": job.wildcards.cell}])
