from inferlab.architecture.shape import ModelShape
from inferlab.records.job import job_of
from inferlab.records.stamp import read_stamp
from inferlab.records.tables import as_frame
from inferlab.studies.profile.against_catalog import (
    Ceilings,
    compare_shapes,
    judge_card,
    listed,
    summarize_parts,
)
from inferlab.studies.profile.tables import CARD, CATALOG_PARTS, CATALOG_SHAPES

with job_of(globals()) as job:
    device = (read_stamp(job.input.attention) or {})["measured_on"][-1]
    gpu, reason = listed(device["name"], device["dtype"])
    ceilings = Ceilings(**job.read("ceilings").iloc[0])
    shapes = []
    if device["device"] == "cuda":  # a CPU's kernels work from its caches, which its ceilings do not bound
        shape = ModelShape.of(job.read("shape"))
        shapes = compare_shapes(job.read("attention"), job.read("products"), shape, gpu, ceilings)
    job.write("shapes", CATALOG_SHAPES, shapes)
    job.write("parts", CATALOG_PARTS, summarize_parts(as_frame(shapes, CATALOG_SHAPES), reason))
    job.write("card", CARD, judge_card(gpu, ceilings))
