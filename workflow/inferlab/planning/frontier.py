"""What each objective costs: the fleet if its limit were half as long, twice as long, or not there."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from inferlab.planning.alike import with_flags_like
from inferlab.planning.order import Order
from inferlab.planning.settings import Plan
from inferlab.planning.shortfall import can_be_met
from inferlab.planning.tables import AS_ASKED
from inferlab.records.tables import Row
from inferlab.scenario.objectives import METRICS, Objectives
from inferlab.scenario.scenario import Scenario
from inferlab.search.confidence import Odds


def _limits(objectives: Objectives) -> Iterator[tuple[str, str | None, float]]:
    """The metric, the statistic where one is named, and the seconds."""
    for metric in METRICS:
        limit = getattr(objectives, metric)
        for statistic, seconds in (
            limit.items() if isinstance(limit, dict) else [(None, limit)] if limit else []
        ):
            yield metric, statistic, seconds


def _with_limit(
    objectives: Objectives, metric: str, statistic: str | None, seconds: float | None
) -> Objectives:
    limit = getattr(objectives, metric) | {statistic: seconds} if statistic else seconds
    return Objectives.model_validate(objectives.model_dump() | {metric: limit})


def frontier_rows(
    plan: Plan, node_gpus: int, winner: Scenario, candidates: Sequence[Scenario], odds: Odds
) -> Iterator[Row]:
    """Each fleet is ordered as the plan's own is: with its confidence, its spares and its whole nodes."""
    alike, max_gpus = (
        with_flags_like(winner, candidates),
        plan.max_gpus // winner.timings.host.tensor_parallel,
    )

    def fleet_for(objectives: Objectives, max_gpus: int) -> Scenario | None:
        asked = [replace(each, objectives=objectives) for each in alike]
        if not max_gpus or not can_be_met(list(map(odds.cautious, asked))):
            return None
        return odds.smallest_fleet(asked, max_gpus)

    def no_larger_than(fleet: Scenario, objectives: Objectives) -> Scenario:
        return fleet_for(objectives, fleet.deployment.gpu_count() - 1) or replace(
            fleet, objectives=objectives
        )

    for metric, statistic, seconds in _limits(plan.objectives):
        tighter, looser, without = (
            _with_limit(plan.objectives, metric, statistic, limit)
            for limit in (seconds / 2, 2 * seconds, None)
        )
        loose = no_larger_than(winner, looser)
        changes = (
            ("halved", seconds / 2, fleet_for(tighter, max_gpus)),
            (AS_ASKED, seconds, winner),
            ("doubled", 2 * seconds, loose),
            ("left out", None, no_larger_than(loose, without)),
        )
        for change, limit_s, fleet in changes:
            row: Row = {
                "metric": metric,
                "statistic": statistic or f"p{plan.objectives.attainment_pct:g}",
                "change": change,
                "limit_s": limit_s,
            }
            yield row | (Order(plan, node_gpus, fleet, odds).columns() if fleet else {})
