from inferlab.records.job import job_of
from inferlab.studies.sampling.analyze import score
from inferlab.studies.sampling.tables import GENERATIONS

with job_of(globals()) as job:
    job.write("generations", GENERATIONS, score(job.read("answers")))
