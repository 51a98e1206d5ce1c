from inferlab.architecture.described import describe_pinned
from inferlab.architecture.hub import PinnedModel
from inferlab.planning.fleets import demand_of, search_fleets
from inferlab.planning.settings import Plan
from inferlab.planning.tables import DROPPED, TRIALS, WINNERS
from inferlab.records.job import job_of
from inferlab.scenario.sources import drafter_of

with job_of(globals()) as job:
    plan = job.setting("plan", Plan)
    shape, sizing = describe_pinned(PinnedModel.of(job.read("model")))
    found = search_fleets(
        plan, shape, sizing, demand_of(plan), drafter_of(job, plan.speculation), keeps_trials=True
    )
    for device in found.devices:
        job.measures_on(device)
    job.write("winners", WINNERS, found.winners)
    job.write("dropped", DROPPED, found.dropped)
    job.write("trials", TRIALS, found.trials)
