import inferlab.quick_start  # noqa: F401
from inferlab.records.job import job_of
from inferlab.studies.speculative.bench import Bench
from inferlab.studies.speculative.measure_agreement import measure_agreement, measure_costs
from inferlab.studies.speculative.tables import AGREEMENT, COST_SAMPLES

with job_of(globals()) as job:
    bench = Bench.of_job(job)
    job.write("agreement", AGREEMENT, measure_agreement(bench, job.journal()))
    job.write("cost_samples", COST_SAMPLES, measure_costs(bench))
