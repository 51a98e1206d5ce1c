from inferlab.records.job import job_of
from inferlab.studies.sampling.analyze import costs, rates
from inferlab.studies.sampling.tables import COSTS, RATES

with job_of(globals()) as job:
    generations = job.read("generations")
    job.write("rates", RATES, rates(generations, job.spec["settings"]))
    job.write("costs", COSTS, costs(generations, job.spec["settings"]))
