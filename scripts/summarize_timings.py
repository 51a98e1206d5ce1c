from inferlab.formats.timing_tables import ATTENTION, DENSE, STEPS
from inferlab.records.job import job_of
from inferlab.studies.profile.analyze import ceilings, medians
from inferlab.studies.profile.tables import CEILINGS

with job_of(globals()) as job:
    if job.wildcards.timed == "ceilings":
        job.write("table", CEILINGS, ceilings(job.read("samples")))
    else:
        schema = {"attention": ATTENTION, "dense": DENSE, "steps": STEPS}[job.wildcards.timed]
        job.write("table", schema, medians(job.read("samples"), schema))
