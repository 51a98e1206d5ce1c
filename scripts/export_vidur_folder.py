from pathlib import Path

from inferlab.architecture.shape import ModelShape
from inferlab.formats.vidur_export import Exported, export_profile
from inferlab.records.job import job_of
from inferlab.records.stamp import read_stamp
from inferlab.studies.profile.apportion import vidur_operators

with job_of(globals()) as job:
    shape, dense = ModelShape.of(job.read("shape")), job.read("dense")
    operators = vidur_operators(dense, job.read("products"), shape)
    exported = Exported(job.read("attention"), job.read("windowed"), dense, operators)
    device = (read_stamp(job.input.dense) or {})["measured_on"][-1]["name"]
    export_profile(exported, shape, next(iter(job.models)), device, Path(job.output.mlp).parent)
