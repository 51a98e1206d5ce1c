from inferlab.records.job import job_of
from inferlab.scenario.sources import scenario_of_cell
from inferlab.studies.replay.drift import machine_slowdown_pct, replay_with_drift
from inferlab.studies.replay.tables import DRIFTED

with job_of(globals()) as job:
    slowdown_pct = machine_slowdown_pct(job.read("measured"), job.read("profiled"))
    requests = replay_with_drift(scenario_of_cell(job), slowdown_pct)
    job.write("drifted", DRIFTED, requests)
