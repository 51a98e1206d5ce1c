"""A whole plan: each GPU's option, or why it has none. The command, the study and the Python call all use it."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
from joblib import Parallel, cpu_count, delayed

from inferlab.architecture.described import describe_model
from inferlab.planning.alternatives import Option, alternative, changes_to
from inferlab.planning.frontier import Frontier
from inferlab.planning.hardware import Catalog, Fitted
from inferlab.planning.latencies import day_with_latencies
from inferlab.planning.options import FleetSearch
from inferlab.planning.ranking import costed, ranked, with_savings
from inferlab.planning.scaling import ScalingSearch, busiest_hour, require_a_cycle
from inferlab.planning.settings import Plan
from inferlab.planning.shortfall import Shortfall, cannot_start, why_rejected
from inferlab.planning.tables import ALTERNATIVES, ARCHITECTURES, FRONTIER, OPTIONS, OVER_TIME, SIZES, WINNERS
from inferlab.records.journal import progress
from inferlab.records.tables import Row, as_frame, conform, records
from inferlab.scenario.demand import Demand
from inferlab.scenario.drafter import Drafter
from inferlab.scenario.sources import stated_drafter
from inferlab.scenario.trace import prepare_trace
from inferlab.scenario.whole_demand import WholeDemand

MOST_PROCESSES = 4  # each holds its own copy of the trace
MOST_COMPARED = 2  # options, outside a study


class Found(NamedTuple):
    winners: list[Row]
    shortfalls: list[tuple[Shortfall, str]]
    """Each with its GPU."""
    trials: list[Row]
    sizes: list[Row]
    """The frontier, before its prices."""
    rates: list[Row]
    """The fleets for other rates, which only a study shows."""
    devices: list[Row]
    """For the stamp."""
    options: list[Option]
    """One for each winner."""
    over_time: list[Row]
    """With `autoscale`."""

    def dropped(self) -> list[Row]:
        """The one that came nearest first."""
        return [
            {"gpu": gpu, "reason": each.reason, "gist": each.gist} for each, gpu in sorted(self.shortfalls)
        ]


class Planned(NamedTuple):
    options: pa.Table
    dropped: list[Row]
    frontier: pa.Table
    architectures: pa.Table
    over_time: pa.Table


def _sized_for(plan: Plan, demand: Demand) -> Demand:
    """Under an autoscaler, the GPUs to order are those of the busiest hour."""
    return busiest_hour(demand) if plan.autoscalers() else demand


def _search(
    plan: Plan, source: Catalog | Fitted, demand: Demand, drafter: Drafter | None, name: str, is_study: bool
) -> Found:
    found, gpu = Found([], [], [], [], [], [], [], []), plan.name_of(name)
    if isinstance(hardware := source.hardware(plan, name, _sized_for(plan, demand), drafter), str):
        return found._replace(shortfalls=[(cannot_start(gpu, hardware), gpu)])
    found.devices.extend(hardware.devices())
    search = FleetSearch(plan, hardware)
    if isinstance(winner := search.winner(), Shortfall):
        return found._replace(shortfalls=[(winner, gpu)])
    scaled = None
    if plan.autoscalers():
        scaling = ScalingSearch(plan, demand, search.odds, search.max_gpus)
        if isinstance(outcome := scaling.search(gpu, winner, hardware.candidates), Shortfall):
            return found._replace(shortfalls=[(outcome, gpu)])
        scaled = outcome
    if isinstance(option := search.option(scaled.fixed if scaled else winner), Shortfall):
        return found._replace(shortfalls=[(option, gpu)])
    row, replay = option
    if scaled:
        row |= search.scaled_columns(scaled)
        found.over_time.extend(records(day_with_latencies(scaled.day).assign(gpu=gpu)))
    found.winners.append(row)
    # Other architectures are planned for the same traffic as the winner, which with autoscale is the busiest hour.
    gpus = winner.deployment.gpu_count() * hardware.server_gpus if scaled else row["gpus"]
    found.options.append(Option(name, winner.deployment, gpus))
    if is_study:
        found.trials.extend(search.trials(replay))
    if (is_study if plan.frontier is None else plan.frontier) and not plan.states_replicas():
        frontier = Frontier(plan, hardware.node_gpus, winner, search.odds, replay)
        found.sizes.extend({"gpu": gpu} | each for each in frontier.limit_rows(hardware.candidates))
        if is_study:
            found.rates.extend({"gpu": gpu} | each for each in frontier.rate_rows())
    return found


def demand_of(
    plan: Plan,
    rows: pd.DataFrame | None = None,
    log_loads: Sequence[str] | None = None,
    log_model: str | None = None,
) -> Demand:
    """`rows` stand in for the plan's trace."""
    source, traffic = plan.trace if rows is None else rows, plan.lasting_traffic()
    if rows is not None:
        traffic = traffic.model_copy(update={"trace": None})
    demand = Demand.of(prepare_trace(source, traffic, log_loads, log_model=log_model), traffic, source)
    if plan.autoscalers():
        require_a_cycle(demand := WholeDemand.like(demand))
    demand.stated()  # which refuses a trace that has no rate
    return demand


def why_no_gpu_can(plan: Plan, context: int | None, demand: Demand) -> Shortfall | None:
    stated = [each.max_model_len for each in plan.deployments()]
    return why_rejected(demand, plan.objectives, context, max(filter(None, stated)) if all(stated) else None)


def search_fleets(
    plan: Plan,
    source: Catalog | Fitted,
    demand: Demand,
    drafter: Drafter | None,
    processes: int = 1,
    is_study: bool = False,
) -> Found:
    found, offers = Found([], [], [], [], [], [], [], []), plan.offers()
    if shortfall := why_no_gpu_can(plan, source.context(), demand):
        return found._replace(shortfalls=[(shortfall, plan.name_of(name)) for name in offers])
    names = list(offers)
    if len(names) > 1 and not plan.timings:  # a slow GPU needs the most replicas, and so the longest search
        names.sort(key=lambda name: offers[name].gpu_named(name).bandwidth_gb_per_s)
    searches = (delayed(_search)(plan, source, demand, drafter, name, is_study) for name in names)
    results = Parallel(min(processes, len(names)), batch_size=1, return_as="generator")(searches)
    for result in progress(results, "Planning", len(names)):
        for rows, more in zip(found, result, strict=True):
            rows.extend(more)  # type: ignore[attr-defined]
    return found


def compare_architectures(
    plan: Plan,
    source: Catalog | Fitted,
    demand: Demand,
    drafter: Drafter | None,
    options: Sequence[Option],
    processes: int = 1,
) -> tuple[list[Row], list[Row]]:
    """The rows, and the devices for a stamp."""
    asked = [(option, change) for option in options for change in changes_to(plan)]
    if not asked:
        return [], []
    demand = _sized_for(plan, demand)
    searches = (delayed(alternative)(plan, source, demand, drafter, *each) for each in asked)
    results = Parallel(processes, batch_size=1, return_as="generator")(searches)
    found = list(progress(results, "Comparing architectures", len(asked)))
    return [row for row, _ in found], [device for _, devices in found for device in devices]


def plan_fleets(plan: Plan, demand: Demand, fitted: Fitted | None = None) -> Planned:
    """With the tables as the study stores them."""
    source = fitted or Catalog(*describe_model(str(plan.model)))
    drafter, processes = (
        stated_drafter(plan.speculation),
        min(cpu_count(), MOST_PROCESSES, len(plan.offers())),
    )
    found, prices = search_fleets(plan, source, demand, drafter, processes), plan.prices()
    options = ranked(as_frame(found.winners, WINNERS), prices)
    by_gpu = {plan.name_of(each.offer): each for each in found.options}
    best = [by_gpu[each["gpu"]] for each in options[:MOST_COMPARED]]
    alternatives, _ = compare_architectures(plan, source, demand, drafter, best, processes)
    return Planned(
        conform(options, OPTIONS),
        found.dropped(),
        conform(costed(as_frame(found.sizes, SIZES), prices), FRONTIER),
        conform(with_savings(as_frame(alternatives, ALTERNATIVES), options, prices), ARCHITECTURES),
        conform(found.over_time, OVER_TIME),
    )
