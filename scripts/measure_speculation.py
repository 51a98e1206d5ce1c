import inferlab.quick_start  # noqa: F401
from inferlab.pipeline.measuring import measure_unless_stored
from inferlab.records.job import Job
from inferlab.studies.speculative.bench import Bench
from inferlab.studies.speculative.measure import sweep
from inferlab.studies.speculative.tables import ROUNDS, RUNS


def measure(job: Job) -> None:
    runs, rounds = sweep(Bench.of_job(job), job.spec["repeats"], job.journal())
    job.write("runs", RUNS, runs)
    job.write("rounds", ROUNDS, rounds)


measure_unless_stored(globals(), measure)
