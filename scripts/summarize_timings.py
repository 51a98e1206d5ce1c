from inferlab.architecture.shape import ModelShape
from inferlab.formats.timing_origin import layer_dimensions
from inferlab.formats.timing_tables import ATTENTION, DENSE, STEPS
from inferlab.records.job import job_of
from inferlab.studies.profile.analyze import ceilings, medians
from inferlab.studies.profile.tables import CEILINGS

with job_of(globals()) as job:
    if job.wildcards.timed == "ceilings":
        job.write("table", CEILINGS, ceilings(job.read("samples")))
    else:
        schema = {"attention": ATTENTION, "dense": DENSE, "steps": STEPS}[job.wildcards.timed]
        dimensions = layer_dimensions(ModelShape.of(job.read("shape")))  # by which an import knows its model
        job.write("table", schema, medians(job.read("samples"), schema), dimensions=dimensions)
