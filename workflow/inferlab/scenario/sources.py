"""The timings and the drafter that a job was given, wherever they came from."""

from inferlab.architecture.gpus import Gpu, recognised_gpu
from inferlab.architecture.shape import ModelShape
from inferlab.architecture.sizing import Sizing
from inferlab.records.job import Job
from inferlab.records.stamp import read_stamp
from inferlab.scenario.basis import Basis, basis_of
from inferlab.scenario.drafter import Counted, Drafter, DraftModel
from inferlab.scenario.settings import Deployment, Speculation
from inferlab.timings.catalog.settings import CatalogSource
from inferlab.timings.learned.timings import LearnedTimings
from inferlab.timings.operators.timings import StoredTimings
from inferlab.timings.source import Timings


def _timed_gpu(job: Job) -> Gpu | None:
    devices = (read_stamp(job.input.cost_model) or {}).get("measured_on")
    return recognised_gpu(devices[-1]["name"]) if devices else None


def timings_of(job: Job, name: str) -> Timings:
    if job.input.get("costs"):
        return LearnedTimings.of(job.read("costs"), job.read("fit"))._replace(
            shape=ModelShape.of(job.read("shape")) if job.input.get("shape") else None,
            sizing=Sizing.of(job.read("timed_sizing")) if job.input.get("timed_sizing") else None,
        )
    shape = ModelShape.of(job.read("shape"))
    if job.input.get("catalog"):
        from inferlab.timings.catalog.timings import CatalogTimings  # it imports scipy's optimisers

        source = CatalogSource.model_validate((read_stamp(job.input.catalog) or {})["spec"]["source"])
        sizing = source.applied_to(Sizing.of(job.read("timed_sizing")))
        return CatalogTimings(name, shape, sizing, source.device())
    gate, parts = job.read("gate"), job.read("gate_parts")
    return StoredTimings(
        name=name,
        shape=shape,
        cost_model=job.read("cost_model"),
        gate=gate[gate["timings"] == name],
        gate_parts=parts[parts["timings"] == name],
        sizing=Sizing.of(job.read("timed_sizing")) if job.input.get("timed_sizing") else None,
        gpu=_timed_gpu(job),
    )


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
