from inferlab.records.job import job_of
from inferlab.studies.profile.analyze import ceilings
from inferlab.studies.profile.tables import CEILINGS

with job_of(globals()) as job:
    job.write("ceilings", CEILINGS, ceilings(job.read("samples")))
