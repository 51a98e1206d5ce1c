import inferlab.quick_start  # noqa: F401
from inferlab.records.job import job_of
from inferlab.studies.speculative.bench import Bench
from inferlab.studies.speculative.measure import sweep
from inferlab.studies.speculative.tables import ROUNDS, RUNS

with job_of(globals()) as job:
    runs, rounds = sweep(Bench.of_job(job), job.spec["repeats"], job.journal())
    job.write("runs", RUNS, runs)
    job.write("rounds", ROUNDS, rounds)
