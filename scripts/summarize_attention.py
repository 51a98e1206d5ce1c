from inferlab.architecture.shape import ModelShape
from inferlab.formats.timing_origin import layer_dimensions
from inferlab.formats.timing_tables import ATTENTION, WINDOWED
from inferlab.records.job import job_of
from inferlab.studies.profile.analyze import attention_tables

with job_of(globals()) as job:
    tables = attention_tables(job.read("samples"))
    dimensions = layer_dimensions(ModelShape.of(job.read("shape")))  # by which an import knows its model
    job.write("attention", ATTENTION, tables["attention"], dimensions=dimensions)
    job.write("windowed", WINDOWED, tables["windowed"], dimensions=dimensions)
