from inferlab.records.job import job_of
from inferlab.records.stamp import read_stamp
from inferlab.scenario.sources import scenario_of_cell
from inferlab.studies.replay.cell import replay_cell
from inferlab.studies.replay.tables import REQUESTS, RUN, TIMELINE

with job_of(globals()) as job:
    is_measured = job.spec["measure"] or job.read("trace")["measured_ttft_s"].notna().any()
    attention = job.read("attention") if is_measured and job.input.get("attention") else None
    scenario = scenario_of_cell(job)
    for device in scenario.catalog_devices():
        job.measures_on(device)
    tables = replay_cell(scenario, attention)
    job.write("requests", REQUESTS, tables.requests)
    job.write("timeline", TIMELINE, tables.timeline)
    reading = (read_stamp(job.input.trace) or {}).get("reading", {})
    job.write("run", RUN, [tables.run | reading | {"cell": job.wildcards.cell}])
