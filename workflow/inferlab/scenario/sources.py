"""The timings and the drafter that a job was given, wherever they came from."""

from inferlab.architecture.shape import ModelShape
from inferlab.architecture.sizing import Sizing
from inferlab.records.job import Job
from inferlab.records.stamp import read_stamp
from inferlab.scenario.basis import Basis, basis_of
from inferlab.scenario.drafter import Counted, Drafter, DraftModel
from inferlab.scenario.settings import Deployment, Speculation
from inferlab.timings.kinds import KINDS
from inferlab.timings.source import Timings


def timings_of(job: Job, name: str) -> Timings:
    return next(kind for kind in KINDS if job.input.get(kind.priced_from)).open(job, name)


def basis_of_cell(job: Job) -> Basis:
    deployment = job.setting("deployment", Deployment)
    return basis_of(
        timings_of(job, job.spec["timings"]), deployment, drafter=drafter_of(job, deployment.speculation)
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
