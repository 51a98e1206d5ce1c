from inferlab.architecture.described import describe_pinned
from inferlab.architecture.hub import PinnedModel
from inferlab.planning.fleets import compare_architectures, demand_of, search_fleets
from inferlab.planning.hardware import Catalog, Fitted
from inferlab.planning.settings import Plan
from inferlab.planning.tables import ALTERNATIVES, DROPPED, OVER_TIME, RATE_SIZES, SIZES, TRIALS, WINNERS
from inferlab.records.job import job_of
from inferlab.scenario.sources import drafter_of
from inferlab.timings.learned.entry import LearnedSource

with job_of(globals()) as job:
    plan = job.setting("plan", Plan)
    source: Catalog | Fitted
    if plan.timings:
        source = Fitted(LearnedSource.open(job, plan.timings), job.spec["model"])
    else:
        source = Catalog(*describe_pinned(PinnedModel.of(job.read("model"))))
    demand = demand_of(plan, log_loads=job.spec.get("log_loads"))
    drafter = drafter_of(job, plan.speculation)
    found = search_fleets(plan, source, demand, drafter, is_study=True)
    alternatives, more_devices = compare_architectures(plan, source, demand, drafter, found.options)
    for device in (*found.devices, *more_devices):
        job.measures_on(device)
    job.write("winners", WINNERS, found.winners)
    job.write("dropped", DROPPED, found.dropped())
    job.write("trials", TRIALS, found.trials)
    job.write("over_time", OVER_TIME, found.over_time)
    job.write("sizes", SIZES, found.sizes)
    job.write("rate_sizes", RATE_SIZES, found.rates)
    job.write("alternatives", ALTERNATIVES, alternatives)
