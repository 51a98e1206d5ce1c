"""What is known before any metric is read: the engine's defaults, and the catalog's steps for a model on a GPU."""

from typing import NamedTuple

from inferlab.architecture.gpus import recognised_gpu
from inferlab.architecture.parallelism import Parallelism
from inferlab.architecture.shape import ModelShape
from inferlab.architecture.sizing import Sizing
from inferlab.errors import InputError
from inferlab.records.tables import Row
from inferlab.serving.arrays import Floats
from inferlab.serving.engines import ENGINES
from inferlab.serving.overheads import Stepping
from inferlab.studies.calibration.limits import USUAL_BUDGET, USUAL_SEQS
from inferlab.studies.calibration.metrics.equations import catalog_shares
from inferlab.timings.catalog.timings import CatalogTimings
from inferlab.timings.learned.hosting import Hosting
from inferlab.timings.settings import ServerLimits


class StartingPoint(NamedTuple):
    limits: ServerLimits
    catalog: Floats | None
    doubts: list[str]


def starting_point(
    engine_name: str, hosting: Hosting, model: tuple[ModelShape, Sizing] | None, means: Row
) -> StartingPoint:
    limits = ServerLimits(USUAL_SEQS, USUAL_BUDGET, hosting.kv_tokens(model[1]) if model else None)
    if not (model and (gpu := recognised_gpu(hosting.gpu or ""))):
        return StartingPoint(limits, None, [])
    engine, parallelism = ENGINES[engine_name], Parallelism(hosting.tensor_parallel)
    limits = ServerLimits(*engine.default_limits(gpu), limits.kv_tokens)
    timings = CatalogTimings(gpu.name, model[0], hosting.applied_to(model[1]), gpu).run_by(engine, Stepping())
    context = round(means["mean_prompt_tokens"] + means["mean_output_tokens"] / 2)
    try:
        pricer = timings.pricer(parallelism, timings.link(parallelism, None))
        return StartingPoint(limits, catalog_shares(pricer, context), [])
    except InputError:
        return StartingPoint(
            limits,
            None,
            ["the catalog cannot estimate step times for this model on this GPU, and was not used"],
        )
