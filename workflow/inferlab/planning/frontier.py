"""What each objective and the traffic cost: the fleet if a limit or the rate were another."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from inferlab.errors import InputError
from inferlab.planning.alike import with_flags_like
from inferlab.planning.latencies import limited_statistics
from inferlab.planning.order import Order
from inferlab.planning.settings import Plan
from inferlab.planning.shortfall import can_be_met
from inferlab.planning.tables import AS_ASKED
from inferlab.records.tables import Row
from inferlab.scenario.objectives import METRICS, Objectives
from inferlab.scenario.pools import MAX_REPLICAS
from inferlab.scenario.scenario import Scenario
from inferlab.search.confidence import Odds
from inferlab.search.edge import edge, fewest
from inferlab.search.evaluate import Evaluation, evaluate

TRAFFIC_TIMES = (0.5, 1, 1.5, 2)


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


def _identity(fleet: Scenario) -> tuple[str, float]:
    return fleet.deployment.model_dump_json(), fleet.concurrency or fleet.offered.rate_per_s


def _trimmed(fleet: Scenario, odds: Odds) -> Scenario:
    """Two pools that grow in proportion grow in large steps, which may leave either with replicas to spare."""
    if not fleet.prefill:
        return fleet
    prefilling, decoding = fleet.prefill.deployment.replicas, fleet.deployment.replicas
    least = fewest(
        lambda count: odds.is_confident(fleet.with_prefill_replicas(count)), prefilling, prefilling
    )
    own = fleet.with_prefill_replicas(least or prefilling)
    least = fewest(lambda count: odds.is_confident(own.with_replicas(count)), decoding, decoding)
    return own.with_replicas(least or decoding)


class Frontier:
    """Each fleet is ordered as the plan's own is: with its confidence, its spares and its whole nodes."""

    def __init__(self, plan: Plan, node_gpus: int, winner: Scenario, odds: Odds, known: Evaluation) -> None:
        """`known` is a replay that need not be repeated."""
        self._plan, self._node_gpus, self._winner, self._odds = plan, node_gpus, winner, odds
        self._max_gpus = plan.max_gpus // winner.timings.host.tensor_parallel
        self._latencies = {_identity(known.scenario): limited_statistics(known)}

    def _columns(self, needed: Scenario | None, odds: Odds) -> Row:
        order = needed and Order(self._plan, self._node_gpus, needed, odds)
        if not order or not (fleet := order.fleet()):
            return {}
        if (
            identity := _identity(fleet)
        ) not in self._latencies:  # by the plan's own statistics, in every row
            replay = evaluate(replace(fleet, objectives=self._plan.objectives))
            self._latencies[identity] = limited_statistics(replay)
        return order.columns() | self._latencies[identity] | {"replicas": fleet.deployment.replicas}

    def _smallest(self, alike: Sequence[Scenario], objectives: Objectives, max_gpus: int) -> Scenario | None:
        asked = [replace(each, objectives=objectives) for each in alike]
        return self._odds.smallest_fleet(asked, max_gpus) if max_gpus else None

    def _for_tighter(self, alike: Sequence[Scenario], objectives: Objectives) -> Scenario | None:
        """No smaller fleet than the winner can do."""
        if self._odds.is_confident(same := replace(self._winner, objectives=objectives)):
            return same
        if not can_be_met([self._odds.cautious(replace(each, objectives=objectives)) for each in alike]):
            return None
        return self._smallest(alike, objectives, self._max_gpus)

    def limit_rows(self, candidates: Sequence[Scenario]) -> Iterator[Row]:
        """With each limit halved, doubled and left out."""
        winner, asked = self._winner, self._plan.objectives
        alike, fewer_gpus = with_flags_like(winner, candidates), winner.deployment.gpu_count() - 1
        for metric, statistic, seconds in _limits(asked):
            tighter, looser, without = (
                _with_limit(asked, metric, statistic, limit) for limit in (seconds / 2, 2 * seconds, None)
            )
            # A limit that costs nothing saves nothing when it is doubled.
            free = self._smallest(alike, without, fewer_gpus)
            loose = free and self._smallest(alike, looser, fewer_gpus)
            if free and loose and loose.deployment.gpu_count() < free.deployment.gpu_count():
                free = replace(loose, objectives=without)
            changes = (
                ("halved", seconds / 2, self._for_tighter(alike, tighter)),
                (AS_ASKED, seconds, winner),
                ("doubled", 2 * seconds, loose or replace(winner, objectives=looser)),
                ("left out", None, free or replace(winner, objectives=without)),
            )
            for change, limit_s, fleet in changes:
                row: Row = {
                    "metric": metric,
                    "statistic": statistic or f"p{asked.attainment_pct:g}",
                    "change": change,
                    "limit_s": limit_s,
                }
                yield row | self._columns(fleet, self._odds)

    def _resized_for(self, loaded: Scenario, times: float) -> Row:
        """One replay a size finds the edge, from the winner in proportion. Only there are all the draws replayed."""
        own, odds = loaded.deployment, Odds(loaded, self._plan.confidence_pct)
        most = min(own.replicas * self._max_gpus // own.gpu_count(), MAX_REPLICAS)
        guess = math.ceil(times * own.replicas)
        least = fewest(
            lambda count: evaluate(odds.cautious(loaded.resized(count)), 1).strain <= 1, guess, most
        )
        found = least and edge(
            lambda negative: odds.is_confident(loaded.resized(-negative)), -least, -most, -least
        )
        return self._columns(_trimmed(loaded.resized(-found), odds) if found else None, odds)

    def rate_rows(self) -> Iterator[Row]:
        """The winner's own replicas, in the number that each multiple of the traffic needs."""
        winner = self._winner
        users = winner.concurrency or 0
        for times in (each for each in TRAFFIC_TIMES if (each * users) % 1 == 0):  # of whole users only
            try:
                loaded = winner if times == 1 else winner.with_more_traffic(times)
                columns = (
                    self._columns(winner, self._odds) if times == 1 else self._resized_for(loaded, times)
                )
            except InputError:  # more traffic than can be simulated, which the user did not ask for
                continue
            rate = None if users else loaded.offered.rate_per_s
            yield {"traffic_times": times, "rate_per_s": rate, "concurrency": loaded.concurrency} | columns
