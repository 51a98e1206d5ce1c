from inferlab.planning.ranking import ranked
from inferlab.planning.tables import OPTIONS
from inferlab.records.job import job_of

with job_of(globals()) as job:
    job.write("options", OPTIONS, ranked(job.read("winners"), job.spec["prices"]))
