from inferlab.records.job import job_of
from inferlab.studies.speculative.analyze_loads import step_noise, under_load
from inferlab.studies.speculative.tables import UNDER_LOAD

with job_of(globals()) as job:
    requests, steps, noise = job.read("requests"), job.read("steps"), step_noise(job.read("costs"))
    table = under_load(requests, steps, noise, job.read("predicted"), job.spec["temperature"])
    job.write("under_load", UNDER_LOAD, table)
