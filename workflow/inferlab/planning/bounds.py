"""Which ways to spread a replica are worth a replay, and why the others are not."""

import math
from typing import NamedTuple

from inferlab.architecture.gpus import GPUS
from inferlab.architecture.memory import GIB, Memory
from inferlab.architecture.parallelism import Parallelism
from inferlab.architecture.sizing import Sizing
from inferlab.planning.settings import Plan
from inferlab.planning.trials import Bench, Fleet, Trial
from inferlab.scenario.drafter import Drafter
from inferlab.scenario.objectives import METRICS
from inferlab.scenario.traffic import rate_per_s
from inferlab.search.simulate import hashed_tokens
from inferlab.step import Chunk, Step
from inferlab.timings.catalog.timings import CatalogTimings, why_unsupported

IDLE_MARGIN_PCT = 7  # for the error of the idle replay's sample
LARGER_DEGREES = (1, 2, 4, 8, 16, 32, 64)


class Start(NamedTuple):
    parallelism: Parallelism
    replicas: float
    """What the mean request would need if every step were full. Bursts and objectives only add to it."""

    def gpus(self) -> float:
        return max(1, self.replicas) * self.parallelism.gpus()


def _parallelisms(plan: Plan, sizing: Sizing) -> list[Parallelism]:
    """vLLM deals experts to all of a replica's GPUs, or slices each over all of them."""
    ways = [Parallelism(tensor=gpus) for gpus in plan.tensor_parallel]
    if sizing.experts():
        ways += [Parallelism(tensor=gpus, expert=gpus) for gpus in plan.tensor_parallel if gpus > 1]
        ways += [Parallelism(data=gpus, expert=gpus) for gpus in plan.tensor_parallel if gpus > 1]
    return ways


def _fits(
    sizing: Sizing, parallelism: Parallelism, memory_gib: float, context: int, beside_bytes: float = 0
) -> bool:
    """vLLM refuses to start unless one request of `max_model_len` fits."""
    needed = sizing.kv_bytes(context, parallelism.tensor) + sizing.state_bytes(parallelism.tensor)
    return (
        not sizing.why_not_split(parallelism)
        and Memory().cache_bytes(sizing, parallelism, memory_gib) > needed + beside_bytes
    )


def _why_it_fits_nowhere(timings: CatalogTimings, ways: list[Parallelism], context: int) -> str:
    sizing, gpu, largest = timings.sizing, timings.gpu, max(ways, key=Parallelism.gpus)
    remedies = []
    for tp in LARGER_DEGREES:
        if _fits(sizing, Parallelism(tp), gpu.memory_gib, context):
            remedies.append(f"at TP {tp}")
            break
    for weights in ("fp8", "int4"):
        smaller = sizing.stored_as(weights)
        if not why_unsupported(gpu, smaller) and _fits(smaller, largest, gpu.memory_gib, context):
            remedies.append(f"with {weights} weights")
            break
    for other in sorted(GPUS.values(), key=lambda each: each.memory_gib):
        if not why_unsupported(other, sizing) and _fits(sizing, largest, other.memory_gib, context):
            remedies.append(f"on {other.name}")
            break
    remedy = f"It would fit {', or '.join(remedies)}." if remedies else "Choose a smaller model or context."
    return (
        f"The model does not fit on {largest.gpus()} of {gpu.name}: its weights take "
        f"{sizing.weight_bytes(largest) / GIB:.3g} GiB of each one's {gpu.memory_gib:g}, and a request of "
        f"{context:,} tokens needs room too. {remedy}"
    )


def _why_no_drafter(drafter: Drafter, timings: CatalogTimings, way: Parallelism, context: int) -> str | None:
    if reason := drafter.why_not(timings, way):
        return reason
    sizing, draft = timings.sizing, drafter.memory(timings.sizing, way)
    left_bytes = Memory().cache_bytes(sizing, way, timings.gpu.memory_gib)
    if _fits(sizing, way, timings.gpu.memory_gib, context, draft.weight_bytes + context * draft.token_bytes):
        return None
    return (
        f"The drafter does not fit beside its target on {way.gpus()} of {timings.name}: it takes "
        f"{draft.weight_bytes / GIB:.3g} GiB on each, the target leaves {left_bytes / GIB:.3g}, and a request of "
        f"{context:,} tokens needs room too. Choose a smaller draft, or allow a higher tensor_parallel."
    )


def _why_never_met(idle: list[Trial], bench: Bench) -> str:
    objectives, name = bench.objectives, bench.timings.name
    if idle[0].rejected_pct > 100 - objectives.attainment_pct:
        return (
            f"{idle[0].rejected_pct:.0f}% of the requests have no tokens or are longer than the model's context of "
            f"{bench.max_model_len:,}, and would be rejected. Set cap_tokens (--cap-tokens), or choose a model "
            "with a longer context."
        )
    limits = {metric: limit for metric in METRICS if (limit := getattr(objectives, metric))}

    def worst_miss(trial: Trial) -> float:
        return float(max(trial.percentiles_s[f"needed_{metric}"] / limit for metric, limit in limits.items()))

    best = min(idle, key=worst_miss)
    reached = " and ".join(f"{metric} {best.percentiles_s[f'needed_{metric}']:.3g}" for metric in limits)
    return (
        f"No fleet of {name} meets the objectives, even with each request alone on a replica. The nearest is "
        f"TP {best.fleet.parallelism.tensor}, where {objectives.attainment_pct:g}% of the requests are then within "
        f"{reached}. Loosen the objectives to above that, or try a faster GPU or a lower precision."
    )


def mean_step(bench: Bench, fleet: Fleet, sequences: float) -> Step:
    """That many decodes, and the prompt tokens that go with them."""
    prompts, outputs = bench.trace["prompt_tokens"], bench.trace["output_tokens"].clip(lower=1)
    context = ((prompts + outputs / 2) * outputs).sum() / outputs.sum()
    hashes = bench.trace["prefix_hashes"].dropna().explode().dropna()
    shared = hashes.duplicated().sum() * hashed_tokens(bench.trace, bench.basis(fleet).server())
    prompt_tokens = max(
        1, round(sequences * _tokens_a_step(bench) * max(prompts.sum() - shared, 0) / outputs.sum())
    )
    chunk = max(1, min(round(prompts.mean()), prompt_tokens))
    prefills = [Chunk(chunk, 0)] * (prompt_tokens // chunk)
    count = max(1, round(sequences))
    if not bench.drafter:
        return Step(prefills=prefills, decodes=[round(context)] * count)
    acceptance = bench.drafter.acceptance
    drafts = [Chunk(acceptance.k + 1, round(context))] * round(count * acceptance.drafting_share())
    return Step(prefills=prefills, decodes=[round(context)] * (count - len(drafts)), drafts=drafts)


def _tokens_a_step(bench: Bench) -> float:
    return bench.drafter.acceptance.tokens_a_step() if bench.drafter else 1


def _least_replicas(bench: Bench, fleet: Fleet) -> float:
    basis, trace = bench.basis(fleet), bench.trace
    server, output = basis.server(), max(1, trace["output_tokens"].mean())
    length = trace["prompt_tokens"].mean() + output / 2
    sequences = min(
        fleet.max_num_seqs, (basis.kv_blocks or math.inf) * server.block_size / server.cache.tokens(length)
    )
    step = mean_step(bench, fleet, sequences)
    ms, _ = basis.pricer.cost_together([step] * server.ranks)
    tokens = server.ranks * (len(step.decodes) + len(step.drafts)) * _tokens_a_step(bench)
    return float(rate_per_s(trace) * output / (tokens / ms * 1e3))


def starts_or_reason(plan: Plan, timings: CatalogTimings, bench: Bench) -> list[Start] | str:
    """The most promising first."""
    sizing, ways = timings.sizing, _parallelisms(plan, timings.sizing)
    if reason := why_unsupported(timings.gpu, sizing):
        return reason
    dividing = [way for way in ways if not sizing.why_not_split(way)]
    if not dividing:
        return str(sizing.why_not_split(ways[0]))
    fitting = [way for way in dividing if _fits(sizing, way, timings.gpu.memory_gib, bench.max_model_len)]
    if not fitting:
        return _why_it_fits_nowhere(timings, dividing, bench.max_model_len)
    if bench.drafter:
        reasons = {way: _why_no_drafter(bench.drafter, timings, way, bench.max_model_len) for way in fitting}
        fitting = [way for way in fitting if not reasons[way]]
        if not fitting:
            return str(reasons[max(reasons, key=Parallelism.gpus)])
    budget = max(plan.max_num_batched_tokens)
    idle = [bench.idle(Fleet(way, 1, min(max(plan.max_num_seqs), budget), budget)) for way in fitting]
    fast = [
        each.fleet for each in idle if each.attainment_pct >= plan.objectives.attainment_pct - IDLE_MARGIN_PCT
    ]
    if not fast:
        return _why_never_met(idle, bench)
    return sorted((Start(fleet.parallelism, _least_replicas(bench, fleet)) for fleet in fast), key=Start.gpus)
