"""The deployments of one GPU that are worth a replay, or why there is none."""

from collections.abc import Iterator

from inferlab.architecture.gpus import GPUS, Gpu
from inferlab.architecture.memory import GIB
from inferlab.architecture.parallelism import Parallelism
from inferlab.architecture.sizing import Sizing
from inferlab.planning.settings import Offer, Plan
from inferlab.scenario.demand import Demand
from inferlab.scenario.deployment import Deployment
from inferlab.scenario.drafter import Drafter
from inferlab.scenario.scenario import Scenario
from inferlab.scenario.traffic import MAX_TOKENS
from inferlab.serving.default_launch import default_launch
from inferlab.serving.engines import VLLM
from inferlab.timings.catalog.support import why_unsupported
from inferlab.timings.catalog.timings import CatalogTimings

LARGER_DEGREES = (1, 2, 4, 8, 16, 32, 64)
CONTEXT_STEP = 1024


def _needed_context(timings: CatalogTimings, demand: Demand) -> int:
    load = demand.stated().load if demand.is_drawn else demand.load
    longest = int((load.prompt_tokens + load.output_tokens).max())
    return min(max(1, -(-longest // CONTEXT_STEP)) * CONTEXT_STEP, timings.shape.max_context or MAX_TOKENS)


def _deployments(plan: Plan, offer: Offer, timings: CatalogTimings, demand: Demand) -> Iterator[Deployment]:
    """vLLM divides the experts between all of a replica's GPUs, or slices each over all of them."""
    context = _needed_context(timings, demand)
    adds_ways = timings.sizing.experts() and plan.model_fields_set.isdisjoint(
        {"data_parallel", "expert_parallel"}
    )
    for stated in plan.deployments():
        filled = {"max_model_len": stated.max_model_len or context, "link": offer.link or stated.link}
        yield (deployment := stated.model_copy(update=filled))
        if adds_ways and (gpus := deployment.tensor_parallel) > 1:
            yield deployment.model_copy(update={"expert_parallel": gpus})
            yield deployment.model_copy(
                update={"tensor_parallel": 1, "data_parallel": gpus, "expert_parallel": gpus}
            )


def _cache_bytes(deployment: Deployment, sizing: Sizing, way: Parallelism, memory_gib: float) -> float:
    return VLLM.cache_bytes(default_launch(VLLM, deployment, sizing, way, None, memory_gib))


def _fits(
    deployment: Deployment,
    sizing: Sizing,
    parallelism: Parallelism,
    memory_gib: float,
    beside_bytes: float = 0,
) -> bool:
    """vLLM refuses to start unless one request of `max_model_len` fits."""
    needed = sizing.kv_bytes(deployment.max_model_len or 1, parallelism.tensor) + sizing.state_bytes(
        parallelism.tensor
    )
    return (
        not sizing.why_not_split(parallelism)
        and _cache_bytes(deployment, sizing, parallelism, memory_gib) > needed + beside_bytes
    )


def _why_it_does_not_fit(deployment: Deployment, sizing: Sizing, gpu: Gpu) -> str:
    way, remedies = deployment.parallelism(), []
    for tp in LARGER_DEGREES:
        if _fits(deployment, sizing, Parallelism(tp), gpu.memory_gib):
            remedies.append(f"at TP {tp}")
            break
    for weights in ("fp8", "int4"):
        smaller = sizing.stored_as(weights)
        if not why_unsupported(gpu, smaller) and _fits(deployment, smaller, way, gpu.memory_gib):
            remedies.append(f"with {weights} weights")
            break
    for other in sorted(GPUS.values(), key=lambda each: each.memory_gib):
        if not why_unsupported(other, sizing) and _fits(deployment, sizing, way, other.memory_gib):
            remedies.append(f"on {other.name}")
            break
    remedy = f"It would fit {', or '.join(remedies)}." if remedies else "Choose a smaller model or context."
    return (
        f"The model does not fit on {way.gpus()} of {gpu.name}: its weights take "
        f"{sizing.weight_bytes(way) / GIB:.3g} GiB of each one's {gpu.memory_gib:g}, and a request of "
        f"{deployment.max_model_len:,} tokens needs room too. {remedy}"
    )


def _why_no_drafter(
    deployment: Deployment, drafter: Drafter, timings: CatalogTimings, gpu: Gpu
) -> str | None:
    sizing, way, context = timings.sizing, deployment.parallelism(), deployment.max_model_len or 1
    if reason := drafter.why_not(timings, way):
        return reason
    draft = drafter.memory(sizing, way)
    if _fits(deployment, sizing, way, gpu.memory_gib, draft.weight_bytes + context * draft.token_bytes):
        return None
    return (
        f"The drafter does not fit beside its target on {way.gpus()} of {gpu.name}: it takes "
        f"{draft.weight_bytes / GIB:.3g} GiB on each, the target leaves "
        f"{_cache_bytes(deployment, sizing, way, gpu.memory_gib) / GIB:.3g}, and a request of {context:,} tokens "
        "needs room too. Choose a smaller draft, or allow a higher tensor_parallel."
    )


def _why_not(
    deployment: Deployment, timings: CatalogTimings, drafter: Drafter | None
) -> tuple[int, str] | None:
    """With the number of checks that it passed first."""
    sizing, way = deployment.applied_to(timings.sizing), deployment.parallelism()
    gpu = timings.gpu._replace(memory_gib=deployment.device_memory_gib or timings.gpu.memory_gib)
    if (deployment.max_num_seqs or 0) > (deployment.max_num_batched_tokens or MAX_TOKENS):
        return 0, "vLLM needs a max_num_batched_tokens that is at least max_num_seqs."
    if reason := why_unsupported(gpu, sizing):
        return 1, reason
    if reason := sizing.why_not_split(way):
        return 2, reason
    if not _fits(deployment, sizing, way, gpu.memory_gib):
        return 3, _why_it_does_not_fit(deployment, sizing, gpu)
    if drafter and (reason := _why_no_drafter(deployment, drafter, timings.with_sizing(sizing), gpu)):
        return 4, reason
    return None


def candidates_or_reason(
    plan: Plan, offer: Offer, timings: CatalogTimings, demand: Demand, drafter: Drafter | None
) -> list[Scenario] | str:
    """The reason is that of the deployment that came nearest."""
    candidates, reasons = [], []
    for deployment in _deployments(plan, offer, timings, demand):
        if refusal := _why_not(deployment, timings, drafter):
            reasons.append((refusal[0], deployment.parallelism().gpus(), refusal[1]))
        else:
            candidates.append(Scenario.of(timings, deployment, demand, plan.objectives, drafter))
    return candidates or max(reasons, key=lambda each: each[:2])[2]
