"""A fitted server's correction of the catalog, carried over to other flags and GPUs."""

from typing import NamedTuple

import numpy as np

from inferlab.architecture.gpus import recognised_gpu
from inferlab.architecture.parallelism import Parallelism
from inferlab.errors import InputError
from inferlab.planning.settings import Offer, Plan
from inferlab.scenario.scenario import Scenario
from inferlab.search.confidence import usual_steps
from inferlab.timings.catalog.timings import CatalogTimings
from inferlab.timings.learned.hosting import Hosting
from inferlab.timings.learned.timings import LearnedTimings

# Beyond these, the server is more likely another than was stated.
LEAST_SCALE, MOST_SCALE = 0.5, 3.0
NEEDS_MODEL_AND_GPU = (
    "a fitted latency model is for one type of GPU, so gpus takes one entry. To extrapolate to others, give its entry "
    "of `timings` a model and a gpu of the catalog."
)


class Extrapolation(NamedTuple):
    plan: Plan
    """For the catalog, with one offer."""
    gpu: str


def _changes_the_server(plan: Plan, hosting: Hosting) -> bool:
    """In a way that a fit to its requests says nothing of."""
    return any(
        each.parallelism() != Parallelism()
        or each.weights not in (None, hosting.weights)
        or each.kv_cache not in (None, hosting.kv_cache)
        for each in plan.deployments()
    )


def extrapolation_of(
    plan: Plan, name: str, timings: LearnedTimings, model: str | None
) -> Extrapolation | None:
    """None where that offer is more of the fitted server."""
    hosting, offer = timings.hosting, plan.offers()[name]
    if not (model and (own := recognised_gpu(hosting.gpu or ""))):
        if len(plan.offers()) > 1:
            raise InputError(
                f"The latency model {timings.name} cannot be planned on several GPUs: {NEEDS_MODEL_AND_GPU}"
            )
        return None
    # A name that is no GPU's only gives the fitted server its price.
    is_a_gpu = recognised_gpu(name) or offer.peak_tflop_per_s
    gpu = name if is_a_gpu else own.name
    if offer.gpu_named(gpu).name == own.name and not _changes_the_server(plan, hosting):
        return None
    as_it_runs = hosting.model_dump(include={"weights", "kv_cache"}, exclude_none=True)
    as_it_runs |= {"routing": timings.fleet.routing or "random", "front_end": timings.host.front_end}
    if prefix := timings.limits.shared_prefix_tokens:
        as_it_runs["shared_prefix_tokens"] = prefix
    stated = plan.model_dump(mode="json", exclude_unset=True, exclude={"timings", "gpus"})
    offers: dict[str, Offer] = {gpu: offer}
    return Extrapolation(Plan.model_validate(as_it_runs | stated | {"model": model, "gpus": offers}), gpu)


def step_time_scale(fitted: Scenario, timings: LearnedTimings) -> float:
    """The fitted steps' time over the catalog's, for the steps that this traffic takes on the server as it runs."""
    gpu = recognised_gpu(timings.hosting.gpu or "")
    assert gpu and timings.shape and timings.sizing
    catalog = CatalogTimings(gpu.name, timings.shape, timings.sizing, gpu)
    pricers = fitted.pricer, catalog.pricer(Parallelism(timings.hosting.tensor_parallel))
    counts, steps = zip(*usual_steps(fitted), strict=True)
    fitted_ms, catalog_ms = (np.dot(counts, [each.price(step).ms for step in steps]) for each in pricers)
    return round(float(fitted_ms / catalog_ms), 2)


def why_not_carried_over(scale: float, timings: LearnedTimings) -> str | None:
    if timings.speculates:
        return "the server speculates, so its steps cannot be compared with the catalog's"
    if LEAST_SCALE <= scale <= MOST_SCALE:
        return None
    return (
        f"the server's steps take {scale:g} times the catalog's for that model on {timings.hosting.gpu}, which is too "
        "different to extrapolate from; check model, gpu, tensor_parallel and weights in its entry of `timings`"
    )
