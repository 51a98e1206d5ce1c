from inferlab.architecture.shape import ModelShape
from inferlab.architecture.sizing import Sizing
from inferlab.catalog.settings import CatalogSource
from inferlab.catalog.timings import CATALOG_TABLES, CatalogTimings
from inferlab.records.job import job_of

with job_of(globals()) as job:
    source = job.setting("source", CatalogSource)
    sizing = source.applied_to(Sizing.of(job.read("sizing")))
    timings = CatalogTimings(job.wildcards.timings, ModelShape.of(job.read("shape")), sizing, source.device())
    job.measures_on(timings.device())
    job.write("catalog", CATALOG_TABLES, timings.tables())
