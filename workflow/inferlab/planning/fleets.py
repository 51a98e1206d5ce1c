"""A whole plan: each GPU's winner, or why it has none. The command and the study both use it."""

import gc
import math
from typing import NamedTuple

import pyarrow as pa
from joblib import Parallel, delayed

from inferlab.architecture.described import describe_model
from inferlab.architecture.shape import ModelShape
from inferlab.architecture.sizing import Sizing
from inferlab.planning.bounds import starts_or_reason
from inferlab.planning.margins import margins_of
from inferlab.planning.model import stated_drafter
from inferlab.planning.ranking import ranked
from inferlab.planning.recipes import replay_config, serve_command
from inferlab.planning.search import Search
from inferlab.planning.settings import Offer, Plan
from inferlab.planning.tables import OPTIONS, PERCENTILES, WINNERS
from inferlab.planning.traffic import Traffic, traffic_of
from inferlab.planning.trials import AS_ESTIMATED, Bench, Trial
from inferlab.records.journal import progress
from inferlab.records.tables import Row, as_frame, conform
from inferlab.scenario.drafter import Drafter
from inferlab.scenario.traffic import rate_per_s
from inferlab.timings.catalog.timings import CatalogTimings, why_unsupported

MORE_REPLICAS = 1.5


class Found(NamedTuple):
    winners: list[Row]
    dropped: list[Row]
    trials: list[Row]
    devices: list[Row]
    """For the stamp."""


def _replay_columns(gpu: str, trial: Trial) -> Row:
    fleet = trial.fleet
    return {name: trial.percentiles_s[name] for name in PERCENTILES} | {
        "gpu": gpu,
        "gpus": fleet.gpus(),
        "tensor_parallel": fleet.parallelism.tensor,
        "data_parallel": fleet.parallelism.data,
        "expert_parallel": fleet.parallelism.expert,
        "replicas": fleet.replicas,
        "max_num_seqs": fleet.max_num_seqs,
        "max_num_batched_tokens": fleet.max_num_batched_tokens,
        "requests": trial.requests,
        "attainment_pct": trial.attainment_pct,
    }


def _winner_row(
    plan: Plan, offer: Offer, checkpoint: Sizing, traffic: Traffic, bench: Bench, winner: Trial
) -> Row:
    gpu = bench.timings.name
    basis = bench.basis(winner.fleet)
    rate = rate_per_s(traffic.trace)
    margins = margins_of(winner, bench, plan.max_gpus)
    replica_gpus = winner.fleet.parallelism.gpus()
    return {
        **basis.columns(traffic.trace),
        **_replay_columns(gpu, winner),
        "beyond_range_pct": winner.beyond_range_pct,
        "rate_per_s": rate,
        "output_tokens_per_s": rate * winner.output_tokens,
        "rejected_pct": winner.rejected_pct,
        "max_model_len": bench.max_model_len,
        "headroom_pct": margins.headroom_pct,
        "limit": margins.limit,
        "step_time_high_pct": margins.step_time_high_pct,
        "cautious_gpus": margins.cautious_replicas and margins.cautious_replicas * replica_gpus,
        "command": serve_command(plan, checkpoint, basis.deployment),
        "config": replay_config(plan, gpu, offer, traffic.workload, basis.deployment),
    }


def _why_too_few(plan: Plan, bench: Bench) -> str:
    reason = (
        f"No fleet of up to {plan.max_gpus} of {bench.timings.name} carries this load within the objectives."
    )
    if best := max(bench.trials.values(), key=lambda each: each.attainment_pct, default=None):
        reason += f" The nearest has {best.fleet.gpus()} GPUs, and {best.attainment_pct:.1f}% meet them."
    return f"{reason} Raise max_gpus, loosen the objectives, or try a faster GPU."


def _search_gpu(
    plan: Plan, shape: ModelShape, checkpoint: Sizing, traffic: Traffic, drafter: Drafter | None, name: str
) -> Found:
    gc.freeze()  # or collections would walk every imported module's objects during the replays
    found = Found([], [], [], [])
    sizing = plan.applied_to(checkpoint)
    offer = plan.offers()[name]
    gpu = offer.gpu_named(name)
    timings = CatalogTimings(gpu.name, shape, sizing, gpu)
    bench = Bench(timings, offer.link, traffic.trace, plan.objectives, drafter)
    if not why_unsupported(gpu, sizing):
        found.devices.append(timings.device())
    starts = starts_or_reason(plan, timings, bench)
    if isinstance(starts, str):
        found.dropped.append({"gpu": gpu.name, "reason": starts})
    elif winner := Search(plan, bench).winner(starts):
        found.winners.append(_winner_row(plan, offer, checkpoint, traffic, bench, winner))
        # For the figure: what more GPUs would buy.
        bench.sampled(winner.fleet._replace(replicas=math.ceil(MORE_REPLICAS * winner.fleet.replicas)))
    else:
        found.dropped.append({"gpu": gpu.name, "reason": _why_too_few(plan, bench)})
    for trial in bench.trials.values():
        if trial.stress == AS_ESTIMATED:
            verdict = {"is_whole_trace": trial.is_whole_trace, "sustained": trial.sustained}
            found.trials.append(_replay_columns(gpu.name, trial) | verdict)
    return found


def search_fleets(
    plan: Plan,
    shape: ModelShape,
    checkpoint: Sizing,
    traffic: Traffic,
    processes: int = 1,
    drafter: Drafter | None = None,
) -> Found:
    offers = plan.offers()
    # A slow GPU needs the most replicas, and so the longest search. It goes first.
    names = sorted(offers, key=lambda name: offers[name].gpu_named(name).bandwidth_gb_per_s)
    searches = (delayed(_search_gpu)(plan, shape, checkpoint, traffic, drafter, name) for name in names)
    results = Parallel(min(processes, len(names)), batch_size=1, return_as="generator")(searches)
    found = Found([], [], [], [])
    for result in progress(results, "Planning", len(names)):
        for rows, more in zip(found, result, strict=True):
            rows += more
    return found


def plan_fleets(plan: Plan, processes: int = 1) -> tuple[pa.Table, list[Row]]:
    """The options as the study stores them, and why the other GPUs have none."""
    traffic, processes = traffic_of(plan), min(processes, len(plan.offers()))
    # The workers import this module while this process imports transformers.
    starting = Parallel(processes, return_as="generator")(
        delayed(Found)([], [], [], []) for _ in range(processes)
    )
    try:
        shape, checkpoint = describe_model(plan.model)
    finally:
        list(starting)
    drafter = stated_drafter(plan.speculation) if plan.speculation else None
    found = search_fleets(plan, shape, checkpoint, traffic, processes, drafter)
    return conform(ranked(as_frame(found.winners, WINNERS), plan.prices()), OPTIONS), found.dropped
