from inferlab.architecture.shape import ModelShape
from inferlab.architecture.sizing import Sizing
from inferlab.records.job import job_of
from inferlab.timings.catalog.entry import CatalogSource
from inferlab.timings.catalog.timings import CATALOG_TABLES

with job_of(globals()) as job:
    source = job.setting("source", CatalogSource)
    timings = source.timings(
        job.wildcards.timings, ModelShape.of(job.read("shape")), Sizing.of(job.read("sizing"))
    )
    job.measures_on(timings.device())
    job.write("catalog", CATALOG_TABLES, timings.tables())
