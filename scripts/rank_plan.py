from inferlab.planning.ranking import costed, ranked
from inferlab.planning.tables import FRONTIER, OPTIONS
from inferlab.records.job import job_of

with job_of(globals()) as job:
    job.write("options", OPTIONS, ranked(job.read("winners"), job.spec["prices"]))
    job.write("frontier", FRONTIER, costed(job.read("sizes"), job.spec["prices"]))
