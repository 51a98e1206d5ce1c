"""The parts of a scenario, from the settings and the tables that a job was given."""

from inferlab.architecture.described import describe_model
from inferlab.architecture.shape import ModelShape
from inferlab.architecture.sizing import Sizing
from inferlab.records.job import Job
from inferlab.records.stamp import read_stamp
from inferlab.scenario.demand import Demand
from inferlab.scenario.deployment import Deployment
from inferlab.scenario.drafter import Counted, Drafter, DraftModel
from inferlab.scenario.objectives import Objectives
from inferlab.scenario.scenario import Scenario
from inferlab.scenario.speculation import Speculation
from inferlab.scenario.traffic import Traffic
from inferlab.timings.kinds import KINDS
from inferlab.timings.source import Timings


def timings_of(job: Job, name: str) -> Timings:
    return next(kind for kind in KINDS if job.input.get(kind.priced_from)).open(job, name)


def traffic_of_cell(job: Job) -> Traffic:
    return Traffic.model_validate(job.spec["workload"] | {"concurrency": job.spec["concurrency"]})


def scenario_of_cell(job: Job) -> Scenario:
    """Its trace is a table already."""
    deployment = job.setting("deployment", Deployment)
    source = None if "synthetic" in job.spec["workload"] else "the simulation run's trace"
    demand = Demand.of(job.read("trace"), traffic_of_cell(job), source)
    timings, drafter = timings_of(job, job.spec["timings"]), drafter_of(job, deployment.speculation)
    objectives = job.setting("objectives", Objectives) if "objectives" in job.spec else None
    return Scenario.of(timings, deployment, demand, objectives, drafter)


def stated_drafter(speculation: Speculation | None) -> Drafter | None:
    """Outside the workflow."""
    if speculation is None:
        return None
    return Drafter.of(
        speculation, DraftModel(*describe_model(speculation.draft)) if speculation.draft else None
    )


def drafter_of(job: Job, speculation: Speculation | None) -> Drafter | None:
    if speculation is None:
        return None
    draft = None
    if job.input.get("draft_shape"):
        draft = DraftModel(ModelShape.of(job.read("draft_shape")), Sizing.of(job.read("draft_sizing")))
    if not job.input.get("acceptance"):
        return Drafter.of(speculation, draft)
    stamp = read_stamp(job.input.acceptance) or {}
    if speculation.server:
        source = f"as the counters of the server {speculation.server} give it"
    else:
        source = f"as measured with {' and '.join(stamp['models'])} on the prompts of the speculative study"
    return Drafter.of(speculation, draft, Counted(job.read("acceptance"), source))
