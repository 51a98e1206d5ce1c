import inferlab.quick_start  # noqa: F401
from inferlab.pipeline.measuring import measure_unless_stored
from inferlab.records.job import Job
from inferlab.studies.speculative.bench import Bench
from inferlab.studies.speculative.measure_agreement import measure_agreement, measure_bandwidth
from inferlab.studies.speculative.tables import AGREEMENT, COST_SAMPLES


def measure(job: Job) -> None:
    bench = Bench.of_job(job)
    runs = job.read("runs") if "runs" in job.input else None
    job.write("agreement", AGREEMENT, measure_agreement(bench, runs, job.journal()))
    job.write("cost_samples", COST_SAMPLES, measure_bandwidth(bench.device))


measure_unless_stored(globals(), measure)
