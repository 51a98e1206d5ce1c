from inferlab.records.job import job_of
from inferlab.records.tables import read_table
from inferlab.studies.predictor.audit import Ceilings, audit
from inferlab.studies.predictor.settings import LOCAL
from inferlab.studies.predictor.tables import AUDIT

with job_of(globals()) as job:
    ceilings = {
        name: Ceilings(peaks["peak_tflop_per_s"], peaks["peak_bandwidth_gb_per_s"])
        for name, peaks in job.spec["peaks"].items()
    }
    if LOCAL in job.spec["timings"]:
        measured = job.read("ceilings").iloc[0]
        ceilings[LOCAL] = Ceilings(
            measured["matmul_gflop_per_s"] / 1e3, measured["bandwidth_gb_per_s"], binding=False
        )
    tables = zip(job.spec["timings"], job.input.attention, strict=True)
    job.write(
        "audit",
        AUDIT,
        [row for name, path in tables for row in audit(name, read_table(path), ceilings[name])],
    )
