from inferlab.architecture.shape import ModelShape
from inferlab.formats.timing_origin import layer_dimensions
from inferlab.records.job import job_of
from inferlab.studies.profile.analyze import steps_table
from inferlab.studies.profile.tables import PROFILED_STEPS

with job_of(globals()) as job:
    steps = steps_table(job.read("samples"), job.read("profiled"))
    dimensions = layer_dimensions(ModelShape.of(job.read("shape")))  # by which an import knows its model
    job.write("steps", PROFILED_STEPS, steps, dimensions=dimensions)
