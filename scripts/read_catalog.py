from inferlab.architecture.shape import ModelShape
from inferlab.architecture.sizing import Sizing
from inferlab.records.job import job_of
from inferlab.timings.catalog.settings import CatalogSource
from inferlab.timings.catalog.timings import CATALOG_TABLES, CatalogTimings

with job_of(globals()) as job:
    source = job.setting("source", CatalogSource)
    sizing = source.applied_to(Sizing.of(job.read("sizing")))
    timings = CatalogTimings(job.wildcards.timings, ModelShape.of(job.read("shape")), sizing, source.device())
    job.measures_on(timings.device())
    job.write("catalog", CATALOG_TABLES, timings.tables())
