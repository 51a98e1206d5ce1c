import inferlab.quick_start  # noqa: F401
from inferlab.architecture.hub import PinnedModel
from inferlab.pipeline.measuring import measure_unless_stored
from inferlab.records.job import Job
from inferlab.studies.speculative.bench import Bench
from inferlab.studies.speculative.measure_loads import measure_loads, work_of
from inferlab.studies.speculative.measure_step_costs import measure_step_costs
from inferlab.studies.speculative.settings import Loads
from inferlab.studies.speculative.tables import LOAD_COSTS, LOAD_REQUESTS, LOAD_STEPS, LOAD_WORK


def measure(job: Job) -> None:
    bench = Bench.of_job(job)
    settings = job.setting("loads", Loads)
    journal = job.journal()
    levels = settings.levels(len(bench.prompts), job.input.prompts)
    costs = journal.once("costs", lambda: measure_step_costs(bench, settings, levels))
    batched = [level for level in levels if level > 1]  # concurrency 1 is in `runs`
    requests, steps = measure_loads(bench, settings, batched, journal)
    draft = PinnedModel.of(job.read("draft")).model if bench.draft else None
    job.write("requests", LOAD_REQUESTS, requests, draft=draft)
    job.write("steps", LOAD_STEPS, steps)
    job.write("costs", LOAD_COSTS, costs)
    job.write("work", LOAD_WORK, work_of(bench, settings, batched))


measure_unless_stored(globals(), measure)
