"""The deployments of one GPU that start and are worth a replay, or why there is none."""

from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import NamedTuple

from inferlab.architecture.gpus import GPUS, Gpu
from inferlab.architecture.memory import GIB
from inferlab.planning.settings import Offer, Plan
from inferlab.scenario.demand import Demand
from inferlab.scenario.deployment import Deployment
from inferlab.scenario.drafter import Drafter
from inferlab.scenario.kv_cache import kv_cache_of
from inferlab.scenario.objectives import Objectives
from inferlab.scenario.scenario import Scenario
from inferlab.scenario.start import engine_of, start_of
from inferlab.scenario.traffic import MAX_TOKENS
from inferlab.serving.start import WOULD_NOT_START, Start
from inferlab.timings.catalog.support import why_unsupported
from inferlab.timings.catalog.timings import CatalogTimings

LARGER_DEGREES = (1, 2, 4, 8, 16, 32, 64)
CONTEXT_STEP = 1024
# A command must start even where the cache is overestimated by the most that was seen in start-up logs.
CACHE_ERROR_BYTES = 0.5 * GIB
# Of the memory that the engine uses. A smaller cache is a remainder that another driver or release can take whole.
LEAST_CACHE_SHARE = 0.05


class Stage(IntEnum):
    """Of the check that a deployment failed. The later, the nearer it came."""

    PRECISION = 0
    SPLIT = 1
    FIT = 2
    DRAFTER = 3
    RULES = 4


class Refusal(NamedTuple):
    stage: Stage
    nearness: tuple[float, ...]
    """Within its stage, the larger the nearer."""
    reason: str


def _longest_request(demand: Demand, context: int) -> int:
    """One beyond the model's context is rejected whatever the fleet, and so asks for no room."""
    load = demand.stated().load if demand.is_drawn else demand.load
    lengths = load.prompt_tokens + load.output_tokens
    return int(lengths[lengths <= context].max(initial=1))


def _ways(plan: Plan, timings: CatalogTimings, deployment: Deployment) -> Iterator[Deployment]:
    """vLLM divides the experts between all of a replica's GPUs, or slices each over all of them."""
    yield deployment
    is_open = plan.model_fields_set.isdisjoint({"data_parallel", "expert_parallel"})
    if is_open and timings.sizing.experts() and (gpus := deployment.tensor_parallel) > 1:
        yield deployment.model_copy(update={"expert_parallel": gpus})
        yield deployment.model_copy(
            update={"tensor_parallel": 1, "data_parallel": gpus, "expert_parallel": gpus}
        )


def _scales(timings: CatalogTimings, deployment: Deployment) -> Iterator[Deployment]:
    """vLLM can load experts with FP8 block scales or without, and either kernel may be the faster."""
    yield deployment
    checkpoint, engine = timings.sizing, engine_of(deployment, timings)
    can_gain = deployment.weights == "fp8" and checkpoint.experts() and timings.gpu.fp8_tflop_per_s
    if can_gain and checkpoint.weights_precision() == "bf16" and engine.quantisation_flags("fp8_block"):
        yield deployment.model_copy(update={"weights": "fp8_block"})


def deployments_of(plan: Plan, offer: Offer, timings: CatalogTimings) -> Iterator[Deployment]:
    for stated in plan.deployments():
        for way in _ways(plan, timings, stated.model_copy(update={"link": offer.link or stated.link})):
            yield from _scales(timings, way)


class _Trial(NamedTuple):
    """A deployment that must hold a request of `tokens`."""

    deployment: Deployment
    timings: CatalogTimings
    tokens: int

    def changed(self, **keys: object) -> "_Trial":
        return self._replace(deployment=self.deployment.model_copy(update=keys))

    def on(self, gpu: Gpu) -> "_Trial":
        return self.changed(device_memory_gib=None)._replace(timings=self.timings._replace(gpu=gpu))

    def loaded(self) -> CatalogTimings:
        return self.timings.with_sizing(self.deployment.applied_to(self.timings.sizing))

    def start(self, drafter: Drafter | None = None) -> Start:
        """With the least cache that it may get."""
        deployment, timings = self.deployment.model_copy(update={"kv_blocks": None}), self.loaded()
        engine = engine_of(deployment, timings)
        start = start_of(
            deployment, timings, engine, kv_cache_of(deployment, timings, engine, drafter), drafter
        )
        assert start, "the catalog knows the model and the memory"
        if not self.deployment.kv_blocks:
            return start._replace(cache_bytes=start.cache_bytes - CACHE_ERROR_BYTES)
        stated_bytes = self.deployment.kv_blocks * deployment.block_size * start.paging.token_bytes()
        return start._replace(cache_bytes=stated_bytes if stated_bytes <= start.cache_bytes else 0)

    def fits(self, start: Start) -> bool:
        return start.paging.request_blocks(self.tokens) <= start.paging.blocks(start.cache_bytes)

    def has_a_sliver(self) -> bool:
        """Of a cache, unless the user stated its size."""
        launch = self.start().launch
        budget = engine_of(self.deployment, self.timings).budget(launch)
        return (
            not self.deployment.kv_blocks
            and 0 < budget.cache_bytes() < LEAST_CACHE_SHARE * budget.usable_bytes()
        )

    def would_do(self) -> bool:
        if self.loaded().why_not(self.deployment.parallelism()) or self.has_a_sliver():
            return False
        start = self.start()._replace(max_model_len=self.tokens)
        return self.fits(start) and not engine_of(self.deployment, self.timings).refusals(start)


def _remedies(trial: _Trial) -> Iterator[str]:
    has_experts = bool(trial.timings.sizing.experts())
    degrees = {
        f"at TP {tp}": [
            trial.changed(tensor_parallel=tp, data_parallel=1, expert_parallel=groups)
            for groups in {1, tp if has_experts else 1}
        ]
        for tp in LARGER_DEGREES
    }
    weights = {f"with {name} weights": [trial.changed(weights=name)] for name in ("fp8", "int4")}
    by_memory = sorted(GPUS.values(), key=lambda each: (not each.has_timings, each.memory_gib))
    for choices in (degrees, weights, {f"on {gpu.name}": [trial.on(gpu)] for gpu in by_memory}):
        working = (words for words, trials in choices.items() if any(map(_Trial.would_do, trials)))
        if first := next(working, None):
            yield first
    start = trial.start()
    if not trial.has_a_sliver() and (
        longest := start.paging.longest_context(start.cache_bytes, trial.tokens)
        // CONTEXT_STEP
        * CONTEXT_STEP
    ):
        yield f"with a max_model_len of {longest:,}"


def _why_it_does_not_fit(trial: _Trial) -> str:
    launch, remedies = trial.start().launch, list(_remedies(trial))
    budget = engine_of(trial.deployment, trial.timings).budget(launch)
    remedy = f"It would fit {', or '.join(remedies)}." if remedies else "Choose a smaller model or context."
    cache = f" in {blocks:,} KV blocks" if (blocks := trial.deployment.kv_blocks) else ""
    lack = f"a request of {trial.tokens:,} tokens{cache} needs room too"
    if trial.has_a_sliver():
        lack = f"the {budget.cache_bytes() / GIB:.2g} GiB left for the KV cache are too few to rely on"
    return (
        f"The model does not fit on {launch.parallelism.gpus()} of {trial.timings.gpu.name}: its weights take "
        f"{budget.weight_bytes / GIB:.3g} GiB of each one's {launch.memory_gib:g}, the engine "
        f"{sum(budget.other_bytes.values()) / GIB:.3g} more, and {lack}. {remedy}"
    )


def _why_the_drafter_does_not_fit(trial: _Trial, drafter: Drafter) -> str:
    start = trial.start()
    way = start.launch.parallelism
    return (
        f"The drafter does not fit beside its target on {way.gpus()} of {trial.timings.gpu.name}: it takes "
        f"{drafter.memory(start.launch.sizing, way).weight_bytes / GIB:.3g} GiB on each, the target leaves "
        f"{start.cache_bytes / GIB:.3g}, and a request of {trial.tokens:,} tokens needs room too. Choose a smaller "
        "draft, or allow a higher tensor_parallel."
    )


def _longest_context(trial: _Trial, start: Start) -> int:
    """A client is refused if its prompt and the `max_tokens` that it asks for exceed this, however few it gets."""
    context = start.launch.sizing.max_context or MAX_TOKENS
    longest = start.paging.longest_context(start.cache_bytes, context)
    return longest if longest == context else max(trial.tokens, longest // CONTEXT_STEP * CONTEXT_STEP)


def _started(trial: _Trial, drafter: Drafter | None) -> Deployment | Refusal:
    """With its context filled in. Where the model does not fit, finding the remedies is left for later."""
    deployment, timings, way = trial.deployment, trial.loaded(), trial.deployment.parallelism()
    engine = engine_of(deployment, timings)
    if reason := why_unsupported(timings.gpu, timings.sizing):
        return Refusal(Stage.PRECISION, (way.gpus(),), reason)
    if reason := timings.sizing.why_not_split(way):
        return Refusal(Stage.SPLIT, (way.gpus(),), reason)
    if not trial.fits(start := trial.start()) or trial.has_a_sliver():
        return Refusal(Stage.FIT, (way.gpus(), engine.cache_bytes(start.launch)), "")
    if drafter and (reason := drafter.why_not(timings, way)):
        return Refusal(Stage.DRAFTER, (way.gpus(),), reason)
    if drafter and not trial.fits(start := trial.start(drafter)):
        return Refusal(Stage.DRAFTER, (way.gpus(),), _why_the_drafter_does_not_fit(trial, drafter))
    context = deployment.max_model_len or _longest_context(trial, start)
    if not engine.chunks_prefills and deployment.chunked_prefill is None:  # or it would reject long prompts
        deployment = deployment.model_copy(update={"chunked_prefill": True})
    if reasons := engine.refusals(start._replace(max_model_len=context)):
        reason = f"{engine.named()} {WOULD_NOT_START} this model on {timings.gpu.name}: {reasons[0]}."
        return Refusal(Stage.RULES, (-len(reasons), way.gpus()), reason)
    return deployment.model_copy(update={"max_model_len": context})


def _started_in_both_pools(trial: _Trial, drafter: Drafter | None) -> tuple[_Trial, Deployment | Refusal]:
    """With the trial of the pool that was refused."""
    started, stated = _started(trial, drafter), trial.deployment.prefill
    if isinstance(started, Refusal) or not stated or not (pool := trial.deployment.prefill_pool()):
        return trial, started
    own = _Trial(pool, trial.timings.on(GPUS[stated.gpu]) if stated.gpu else trial.timings, trial.tokens)
    if isinstance(prefilling := _started(own, drafter), Refusal):
        return own, prefilling
    contexts = (each.max_model_len or MAX_TOKENS for each in (started, prefilling))
    return trial, started.model_copy(update={"max_model_len": min(contexts)})


def candidates_or_reason(
    deployments: Iterable[Deployment],
    objectives: Objectives,
    timings: CatalogTimings,
    demand: Demand,
    drafter: Drafter | None,
) -> list[Scenario] | str:
    """The reason is that of the deployment that came nearest."""
    context = timings.shape.max_context or MAX_TOKENS
    candidates, refused, longest = [], {}, _longest_request(demand, context)
    for deployment in deployments:
        asked = _Trial(deployment, timings, min(deployment.max_model_len or longest, context))
        trial, started = _started_in_both_pools(asked, drafter)
        if isinstance(started, Refusal):
            refused[started] = trial
        elif reason := (scenario := Scenario.of(timings, started, demand, objectives, drafter)).why_not():
            refused[Refusal(Stage.RULES, (0,), f"No fleet can be planned, because {reason}.")] = trial
        else:
            candidates.append(scenario)
    if candidates:
        return candidates
    nearest = max(refused)
    return nearest.reason or _why_it_does_not_fit(refused[nearest])
