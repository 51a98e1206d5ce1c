from inferlab.architecture.shape import ModelShape
from inferlab.records.job import Job, job_of
from inferlab.records.stamp import read_stamp
from inferlab.studies.predictor.audit import audit
from inferlab.studies.predictor.physics import Ceilings
from inferlab.studies.predictor.tables import AUDIT


def ceilings_of(job: Job, name: str) -> Ceilings:
    if peaks := job.spec["peaks"].get(name):
        return Ceilings.stated(peaks, (read_stamp(job.input[f"dense:{name}"]) or {})["is_16_bit"])
    measured, stamp = job.read(f"ceilings:{name}").iloc[0], read_stamp(job.input[f"ceilings:{name}"])
    is_gpu = stamp is not None and stamp["measured_on"][-1]["device"] == "cuda"
    return Ceilings(measured["matmul_gflop_per_s"] / 1e3, measured["bandwidth_gb_per_s"], binding=is_gpu)


with job_of(globals()) as job:
    audits = []
    for name in job.spec["timings"]:
        shape = ModelShape.of(job.read(f"shape:{name}")) if job.input.get(f"shape:{name}") else None
        attention, dense = job.read(f"attention:{name}"), job.read(f"dense:{name}")
        audits += audit(name, attention, dense, shape, ceilings_of(job, name))
    job.write("audit", AUDIT, audits)
