from inferlab.records.job import job_of
from inferlab.studies.replay.cell import replay_cell
from inferlab.studies.replay.evidence import Evidence
from inferlab.studies.replay.settings import Deployment
from inferlab.studies.replay.tables import REQUESTS, RUN, TIMELINE

with job_of(globals()) as job:
    trace, deployment = job.read("trace"), job.setting("deployment", Deployment)
    is_measured = job.spec["measure"] or trace["measured_ttft_s"].notna().any()
    attention = job.read("attention") if is_measured else None
    requests, timeline, run = replay_cell(trace, deployment, Evidence.of(job), attention)
    job.write("requests", REQUESTS, requests)
    job.write("timeline", TIMELINE, timeline)
    job.write("run", RUN, [run | {"cell": job.wildcards.cell}])
