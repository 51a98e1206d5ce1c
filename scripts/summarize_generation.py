from inferlab.records.job import job_of
from inferlab.scenario.objectives import Objectives
from inferlab.studies.concurrency.analyze_generation import latencies, loads
from inferlab.studies.concurrency.load_summary import failures
from inferlab.studies.concurrency.tables import FAILURES, LATENCIES, LOADS

with job_of(globals()) as job:
    requests, objectives = job.read("requests"), job.setting("objectives", Objectives)
    job.write("loads", LOADS, loads(requests, job.read("generation_windows"), objectives))
    job.write("latencies", LATENCIES, latencies(requests, objectives))
    job.write("generation_failures", FAILURES, failures(requests))
