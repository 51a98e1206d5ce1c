from inferlab.architecture.shape import ModelShape
from inferlab.formats.timing_origin import layer_dimensions
from inferlab.formats.timing_tables import ATTENTION, DENSE, PRODUCTS, STEPS, WINDOWED
from inferlab.records.job import job_of
from inferlab.studies.profile.analyze import attention_tables, ceilings, dense_tables, medians
from inferlab.studies.profile.tables import CEILINGS

SCHEMAS = {"attention": ATTENTION, "windowed": WINDOWED, "dense": DENSE, "products": PRODUCTS, "table": STEPS}

with job_of(globals()) as job:
    samples = job.read("samples")
    if job.wildcards.get("timed") == "ceilings":
        job.write("table", CEILINGS, ceilings(samples))
    else:
        if job.output.get("attention"):
            tables = attention_tables(samples)
        elif job.output.get("dense"):
            tables = dense_tables(samples)
        else:
            tables = {"table": medians(samples, STEPS)}
        dimensions = layer_dimensions(ModelShape.of(job.read("shape")))  # by which an import knows its model
        for name, table in tables.items():
            job.write(name, SCHEMAS[name], table, dimensions=dimensions)
