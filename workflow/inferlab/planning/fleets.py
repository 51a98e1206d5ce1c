"""A whole plan: each GPU's winner, or why it has none. The command, the study and the Python call all use it."""

import math
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
from joblib import Parallel, cpu_count, delayed

from inferlab.architecture.described import describe_model
from inferlab.architecture.shape import ModelShape
from inferlab.architecture.sizing import Sizing
from inferlab.planning.candidates import candidates_or_reason
from inferlab.planning.margins import margins_of
from inferlab.planning.ranking import ranked
from inferlab.planning.recipes import replay_config, serve_command
from inferlab.planning.settings import Offer, Plan
from inferlab.planning.shortfall import why_never_met, why_too_few
from inferlab.planning.tables import OPTIONS, SHARES, WINNERS
from inferlab.records.journal import progress
from inferlab.records.tables import Row, as_frame, conform
from inferlab.scenario.demand import Demand
from inferlab.scenario.deployment import MAX_REPLICAS
from inferlab.scenario.drafter import Drafter
from inferlab.scenario.objectives import METRICS
from inferlab.scenario.scenario import Scenario
from inferlab.scenario.sources import stated_drafter
from inferlab.scenario.tables import CONFIGURATION
from inferlab.scenario.trace import prepare_trace
from inferlab.search.evaluate import Evaluation, evaluate, is_sustained
from inferlab.search.fleet_size import smallest_fleet
from inferlab.timings.catalog.timings import CatalogTimings

MORE_REPLICAS = (1.25, 1.5)
MOST_PROCESSES = 4  # each holds its own copy of the trace


class Found(NamedTuple):
    winners: list[Row]
    dropped: list[Row]
    trials: list[Row]
    devices: list[Row]
    """For the stamp."""


def _replay_columns(evaluation: Evaluation) -> Row:
    scenario = evaluation.scenario
    percentiles = {
        f"{name}_{metric}": seconds
        for metric in METRICS
        for name, seconds in zip(SHARES, evaluation.percentiles_s(metric, list(SHARES.values())), strict=True)
    }
    return {
        **{name: getattr(scenario.deployment, name) for name in CONFIGURATION.names},
        **{name: getattr(scenario.server, name) for name in ("max_num_seqs", "max_num_batched_tokens")},
        **percentiles,
        "gpu": scenario.timings.name,
        "gpus": scenario.deployment.gpu_count(),
        "requests": len(evaluation.outcome.counted["arrival_s"]),
        "attainment_pct": evaluation.attainment_pct(),
    }


def _winner_row(plan: Plan, offer: Offer, checkpoint: Sizing, winner: Evaluation) -> Row:
    scenario, margins = winner.scenario, margins_of(winner, plan.max_gpus)
    rate = winner.completed_per_s() if scenario.concurrency else scenario.offered.rate_per_s
    replica_gpus = scenario.deployment.parallelism().gpus()
    return {
        **scenario.columns(),
        **_replay_columns(winner),
        "beyond_range_pct": winner.outcome.beyond_range_pct(),
        "rate_per_s": rate,
        "output_tokens_per_s": rate * winner.output_tokens_a_request(),
        "rejected_pct": winner.rejected_pct(),
        "max_model_len": scenario.server.max_model_len,
        "headroom_pct": margins.headroom_pct,
        "limit": margins.limit,
        "step_time_high_pct": margins.step_time_high_pct,
        "cautious_gpus": margins.cautious_replicas and margins.cautious_replicas * replica_gpus,
        "command": serve_command(plan.model, checkpoint, scenario),
        "config": replay_config(plan, scenario.timings.name, offer, scenario),
    }


def _other_sizes(winner: Scenario) -> list[Evaluation]:
    """For the figure: what fewer GPUs would lose, and what more would buy."""
    replicas = winner.deployment.replicas
    sizes = {replicas - 1, *(min(math.ceil(each * replicas), MAX_REPLICAS) for each in MORE_REPLICAS)}
    return [evaluate(winner.with_replicas(size)) for size in sorted(sizes - {0, replicas})]


def _winner_or_reason(plan: Plan, candidates: list[Scenario]) -> Scenario | str:
    if reason := why_never_met(candidates):
        return reason
    if has_stated_replicas := "replicas" in plan.model_fields_set:
        by_size = sorted(candidates, key=lambda each: each.deployment.gpu_count())
        winner = next(filter(is_sustained, by_size), None)
    else:
        winner = smallest_fleet(candidates, plan.max_gpus)
    return winner or why_too_few(candidates, plan.max_gpus, has_stated_replicas)


def _search_gpu(
    plan: Plan,
    shape: ModelShape,
    checkpoint: Sizing,
    demand: Demand,
    drafter: Drafter | None,
    name: str,
    keeps_trials: bool,
) -> Found:
    offer = plan.offers()[name]
    gpu = offer.gpu_named(name)
    candidates = candidates_or_reason(
        plan, offer, CatalogTimings(gpu.name, shape, checkpoint, gpu), demand, drafter
    )
    if isinstance(candidates, str):
        return Found([], [{"gpu": gpu.name, "reason": candidates}], [], [])
    devices = [CatalogTimings(gpu.name, shape, candidates[0].deployment.applied_to(checkpoint), gpu).device()]
    if isinstance(winner := _winner_or_reason(plan, candidates), str):
        return Found([], [{"gpu": gpu.name, "reason": winner}], [], devices)
    confirmed, trials = evaluate(winner), []
    for each in [confirmed, *_other_sizes(winner)] if keeps_trials else []:
        trials.append(_replay_columns(each) | {"is_whole_trace": True, "sustained": each.is_sustained()})
    return Found([_winner_row(plan, offer, checkpoint, confirmed)], [], trials, devices)


def demand_of(plan: Plan, rows: pd.DataFrame | None = None) -> Demand:
    """`rows` stand in for the plan's trace."""
    source, traffic = plan.trace if rows is None else rows, plan.lasting_traffic()
    if rows is not None:
        traffic = traffic.model_copy(update={"trace": None})
    demand = Demand.of(prepare_trace(source, traffic), traffic, source)
    demand.stated()  # which refuses a trace that has no rate
    return demand


def search_fleets(
    plan: Plan,
    shape: ModelShape,
    checkpoint: Sizing,
    demand: Demand,
    drafter: Drafter | None,
    processes: int = 1,
    keeps_trials: bool = False,
) -> Found:
    offers = plan.offers()
    # A slow GPU needs the most replicas, and so the longest search. It goes first.
    names = sorted(offers, key=lambda name: offers[name].gpu_named(name).bandwidth_gb_per_s)
    searches = (
        delayed(_search_gpu)(plan, shape, checkpoint, demand, drafter, name, keeps_trials) for name in names
    )
    results = Parallel(min(processes, len(names)), batch_size=1, return_as="generator")(searches)
    found = Found([], [], [], [])
    for result in progress(results, "Planning", len(names)):
        for rows, more in zip(found, result, strict=True):
            rows += more
    return found


def plan_fleets(plan: Plan, rows: pd.DataFrame | None = None) -> tuple[pa.Table, list[Row]]:
    """The options as the study stores them, and why the other GPUs have none. `rows` stand in for the trace."""
    demand, (shape, checkpoint) = demand_of(plan, rows), describe_model(plan.model)
    processes = min(cpu_count(), MOST_PROCESSES)
    found = search_fleets(plan, shape, checkpoint, demand, stated_drafter(plan.speculation), processes)
    return conform(ranked(as_frame(found.winners, WINNERS), plan.prices()), OPTIONS), found.dropped
