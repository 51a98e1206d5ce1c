"""What a router, separate pools or another engine would save on an option, one change at a time.

Each keeps most of the option's flags. A saving is shown only if a smaller fleet holds with the plan's confidence even
when its load is raised by the error of the models that tell the two apart.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from inferlab.planning.alike import BLIND_ROUTERS
from inferlab.planning.hardware import Catalog, Fitted
from inferlab.planning.order import Order
from inferlab.planning.settings import Plan
from inferlab.planning.wording import POOLS, ROUTER
from inferlab.records.tables import Row
from inferlab.scenario.demand import Demand
from inferlab.scenario.deployment import Deployment
from inferlab.scenario.drafter import Drafter
from inferlab.scenario.pools import Prefill
from inferlab.scenario.scenario import Scenario
from inferlab.search.confidence import Odds
from inferlab.search.evaluate import evaluate
from inferlab.search.fleet_size import most_replicas
from inferlab.search.split_size import smallest_fleet
from inferlab.serving.engines import ENGINES, SGLANG, TRTLLM, VLLM
from inferlab.timings.catalog.errors import ENGINE_RATIOS

# How far the rate at which a router loses its objective, and the latency of pools against replicas, can be off.
# docs/benchmarks.md has the measurements.
MARGINS = {ROUTER: 0.2, POOLS: 0.25}
# Of routers that do as well, the first is named. Without prefixes all of them only balance the load.
PREFIX_ROUTERS, LOAD_ROUTERS = ("cache_aware", "llm_d_precise", "dynamo_kv"), ("cache_aware",)
LARGE_BUDGET, MANY_SEQUENCES = 8192, 512
FEW_REPLICAS = 4


class Option(NamedTuple):
    offer: str
    deployment: Deployment
    """Of the fewest GPUs that hold, before any spare."""
    ordered_gpus: int


def changes_to(plan: Plan) -> list[str]:
    """Those that the plan has not searched already. A fitted server says nothing of other engines."""
    if not plan.compare or plan.states_replicas():
        return []
    searched = plan.deployments()
    changes = [ROUTER] if all(each.routing in BLIND_ROUTERS for each in searched) else []
    if plan.timings:
        return changes
    if all(each.prefill is None for each in searched):
        changes.append(POOLS)
    engines = {each.engine or VLLM.name for each in searched}
    return changes + [engine.name for engine in (VLLM, SGLANG, TRTLLM) if engine.name not in engines]


def margin_of(change: str, option: Option) -> float:
    if change in MARGINS:
        return MARGINS[change]
    engines = change, option.deployment.engine or VLLM.name
    return max(ENGINE_RATIOS[ENGINES[name].kernels].tpot for name in engines) - 1


def _bases(plan: Plan, own: Deployment) -> list[Deployment]:
    """A few large replicas may have won only for want of the change, and are too coarse to show a saving."""
    half = own.tensor_parallel // 2
    is_searched = any(each.tensor_parallel == half for each in plan.deployments())
    if own.replicas >= FEW_REPLICAS or not is_searched:
        return [own]
    halved = {
        "tensor_parallel": half,
        "expert_parallel": max(1, own.expert_parallel // 2),
        "max_model_len": own.max_model_len if plan.max_model_len else None,
    }
    return [own, own.model_copy(update=halved)]


def _shares_prefixes(demand: Demand) -> bool:
    return bool(demand.load.prefixes and demand.load.prefixes.are_shared())


def _updates(plan: Plan, change: str, own: Deployment, demand: Demand) -> Iterator[dict[str, Any]]:
    if change == ROUTER:
        yield from (
            {"routing": name} for name in (PREFIX_ROUTERS if _shares_prefixes(demand) else LOAD_ROUTERS)
        )
        return
    is_open = {name: name in plan.swept() for name in ("max_num_seqs", "max_num_batched_tokens")}
    budget = LARGE_BUDGET if is_open["max_num_batched_tokens"] else own.max_num_batched_tokens
    context = {"max_model_len": own.max_model_len if plan.max_model_len else None}
    if change == POOLS:
        sequences = {"max_num_seqs": MANY_SEQUENCES} if is_open["max_num_seqs"] else {}
        yield context | sequences | {"prefill": Prefill(max_num_batched_tokens=budget)}
        return
    for tokens in dict.fromkeys([own.max_num_batched_tokens, budget]):
        yield context | {
            "engine": change,
            "max_num_batched_tokens": tokens,
            "chunked_prefill": plan.chunked_prefill,
        }


def _strain_on_fewer(candidate: Scenario, gpus: int) -> float:
    """Of its largest fleet below that many GPUs. Above 1, that does not hold."""
    if candidate.prefill:
        return 1 if smallest_fleet([candidate], gpus - 1) else math.inf
    if not (replicas := most_replicas(candidate, gpus - 1)):
        return math.inf
    evaluation = evaluate(candidate.with_replicas(replicas), most_strain=1)
    return evaluation.strain if evaluation.is_sustained() else math.inf


def alternative(
    plan: Plan, source: Catalog | Fitted, demand: Demand, drafter: Drafter | None, option: Option, change: str
) -> tuple[Row, list[Row]]:
    """With the devices for a stamp."""
    own, margin = option.deployment, margin_of(change, option)
    row: Row = {
        "gpu": plan.name_of(option.offer),
        "change": change,
        "option_gpus": option.ordered_gpus,
        "margin_pct": round(100 * margin),
        "shares_prefixes": _shares_prefixes(demand),
    }
    least_replicas = 2 if change == POOLS else 1
    changed = [
        base.model_copy(update=update)
        for base in _bases(plan, own)
        if least_replicas * base.parallelism().gpus() < own.gpu_count()
        for update in _updates(plan, change, base, demand)
    ]
    if not changed:  # nothing like it is smaller
        return row, []
    if isinstance(hardware := source.hardware(plan, option.offer, demand, drafter, changed), str):
        return row | {"reason": hardware}, []
    odds, devices = Odds(hardware.candidates[0], plan.confidence_pct), hardware.devices()
    strains = [
        _strain_on_fewer(odds.cautious(each.with_more_traffic(1 + margin)), own.gpu_count())
        for each in hardware.candidates
    ]
    best = hardware.candidates[strains.index(min(strains))]
    if min(strains) > 1 or not (found := odds.smallest_fleet([best], own.gpu_count() - 1)):
        return row, devices
    order = Order(plan, hardware.node_gpus, found, odds)
    if not (fleet := order.fleet()) or (saved := option.ordered_gpus - (order.gpus(fleet) or 0)) <= 0:
        return row, devices
    row |= order.columns() | hardware.commands_of(fleet)._asdict()
    return row | {
        "saved_gpus": saved,
        "routing": fleet.deployment.routing,
        "replicas": fleet.deployment.replicas,
        "prefill_replicas": fleet.prefill and fleet.prefill.deployment.replicas,
        "config": hardware.config_of(fleet),
    }, devices
