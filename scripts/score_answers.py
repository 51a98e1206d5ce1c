from inferlab.records.job import job_of
from inferlab.records.tables import records
from inferlab.studies.sampling.analyze import score, score_checks
from inferlab.studies.sampling.tables import CHECKED, GENERATIONS

with job_of(globals()) as job:
    job.write("generations", GENERATIONS, score(job.read("answers")))
    job.write("checked", CHECKED, [row | score_checks(row) for row in records(job.read("check_answers"))])
