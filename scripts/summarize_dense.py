from inferlab.architecture.shape import ModelShape
from inferlab.formats.timing_origin import layer_dimensions
from inferlab.formats.timing_tables import DENSE, PRODUCTS
from inferlab.records.job import job_of
from inferlab.studies.profile.analyze import dense_tables

with job_of(globals()) as job:
    tables = dense_tables(job.read("samples"))
    dimensions = layer_dimensions(ModelShape.of(job.read("shape")))  # by which an import knows its model
    job.write("dense", DENSE, tables["dense"], dimensions=dimensions)
    job.write("products", PRODUCTS, tables["products"], dimensions=dimensions)
