"""One kind of hardware: the fleet that holds, and what a buyer asks about it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from inferlab.planning.alike import has_router, with_flags_like
from inferlab.planning.latencies import limited_statistics
from inferlab.planning.margins import headroom_of
from inferlab.planning.order import Order
from inferlab.planning.recipes import Commands
from inferlab.planning.scaling import Scaled
from inferlab.planning.settings import Plan
from inferlab.planning.shortfall import (
    Obstacle,
    Shortfall,
    advise_more_gpus,
    can_be_met,
    why_not_confident,
    why_too_few,
    why_too_slow,
)
from inferlab.planning.tables import SHARES, WINNERS
from inferlab.planning.wording import gpus_of
from inferlab.records.tables import Row
from inferlab.scenario.description import columns_of
from inferlab.scenario.objectives import METRICS
from inferlab.scenario.pools import MAX_REPLICAS
from inferlab.scenario.scenario import Scenario
from inferlab.scenario.tables import CONFIGURATION
from inferlab.search.confidence import Odds, step_error
from inferlab.search.evaluate import Evaluation, evaluate, is_sustained
from inferlab.search.split_size import smallest_fleet
from inferlab.search.uncertainty import beyond_seen

MORE_REPLICAS = (1.25, 1.5)


@dataclass(frozen=True)
class Hardware:
    name: str
    node_gpus: int
    candidates: Sequence[Scenario]
    commands_of: Callable[[Scenario], Commands]
    config_of: Callable[[Scenario], str]

    @cached_property
    def server_gpus(self) -> int:
        """Of a fitted server, which is one GPU to a replay."""
        return self.candidates[0].timings.host.tensor_parallel

    def devices(self) -> list[Row]:
        """The catalog's, for a stamp. The stamps of a fit have its own."""
        # One candidate for each set of tables, since hashing them takes time.
        kinds = {tuple(pool.timings.gpu for pool in each.pools()): each for each in self.candidates}
        return [device for each in kinds.values() for device in each.catalog_devices()]


def _replicas(fleet: Scenario) -> int:
    return sum(pool.deployment.replicas for pool in fleet.pools())


class FleetSearch:
    def __init__(self, plan: Plan, hardware: Hardware) -> None:
        self._plan, self._hardware = plan, hardware
        self.odds = Odds(hardware.candidates[0], plan.confidence_pct)
        self.max_gpus = plan.max_gpus // hardware.server_gpus

    def _smallest_stated(self, holds: Callable[[Scenario], bool]) -> Scenario | None:
        by_size = sorted(self._hardware.candidates, key=lambda each: each.deployment.gpu_count())
        return next(filter(holds, by_size), None)

    def _might_just_do(self, candidates: Sequence[Scenario], max_gpus: int) -> Scenario | None:
        """The smallest that holds if the latency model is exactly right."""
        if self._plan.states_replicas():
            return self._smallest_stated(
                lambda each: each.deployment.gpu_count() <= max_gpus and is_sustained(each)
            )
        return smallest_fleet(candidates, max_gpus) if max_gpus else None

    def winner(self) -> Scenario | Shortfall:
        """The fewest GPUs that hold with the confidence, before any spare."""
        plan, candidates, name = self._plan, self._hardware.candidates, self._hardware.name
        is_fast_enough = can_be_met(list(map(self.odds.cautious, candidates)))
        if is_fast_enough and plan.states_replicas():
            found = self._smallest_stated(self.odds.is_confident)
        else:
            found = self.odds.smallest_fleet(candidates, self.max_gpus) if is_fast_enough else None
        if found:
            return found
        if (is_fast_enough or can_be_met(candidates)) and (
            lean := self._might_just_do(candidates, self.max_gpus)
        ):
            gpus = lean.deployment.gpu_count() * self._hardware.server_gpus
            return why_not_confident(name, plan.confidence_pct, gpus, 100 * self.odds.probability(lean, 0.5))
        if is_fast_enough:
            return why_too_few(candidates, name, self.max_gpus, plan.states_replicas())
        return why_too_slow(candidates, self.odds, name)

    def _order(self, fleet: Scenario) -> Order:
        return Order(self._plan, self._hardware.node_gpus, fleet, self.odds)

    def _replay_columns(self, evaluation: Evaluation) -> Row:
        scenario = evaluation.scenario
        percentiles = {
            f"{name}_{metric}": seconds
            for metric in METRICS
            for name, seconds in zip(
                SHARES, evaluation.percentiles_s(metric, list(SHARES.values())), strict=True
            )
        }
        return {
            **{name: getattr(scenario.deployment, name) for name in CONFIGURATION.names},
            **{name: getattr(scenario.server, name) for name in ("max_num_seqs", "max_num_batched_tokens")},
            **percentiles,
            **limited_statistics(evaluation),
            "gpu": self._hardware.name,
            "gpus": scenario.deployment.gpu_count() * self._hardware.server_gpus,
            "requests": len(evaluation.outcome.counted["arrival_s"]),
            "attainment_pct": evaluation.attainment_pct(),
        }

    def _served_columns(self, replay: Evaluation) -> Row:
        fleet = replay.scenario
        rate = replay.completed_per_s() if fleet.concurrency else fleet.offered.rate_per_s
        seen = fleet.pricer.verdict.seen
        return {
            "beyond_range_pct": replay.outcome.beyond_range_pct(),
            "beyond_seen": seen and beyond_seen(replay.requests, seen),
            "rate_per_s": rate,
            "output_tokens_per_s": rate * replay.output_tokens_a_request(),
            "longest_e2e_s": replay.percentiles_s("e2e_s", [1])[0],
            "rejected_pct": replay.rejected_pct(),
        }

    def _lean_columns(self, winner: Scenario, ordered_gpus: int) -> Row:
        alike = with_flags_like(winner, self._hardware.candidates)
        if not (lean := self._might_just_do(alike, winner.deployment.gpu_count() - 1)):
            return {}
        order = self._order(lean)
        lean = order.filled(lean)
        if (gpus := order.gpus(lean)) == ordered_gpus:
            return {}
        return {
            "lean_gpus": gpus,
            "lean_replicas": lean.deployment.replicas,
            "lean_prefill_gpus": order.prefill_gpus(lean),
            "lean_probability_pct": 100 * self.odds.probability(lean, 0.5),
            "lean_command": self._hardware.commands_of(lean).command,
        }

    def _gpus_without(self, has_it: Callable[[Scenario], object], winner: Scenario) -> int | None:
        """What a router or pools gain, where the plan was searched both ways."""
        plain = [each for each in self._hardware.candidates if not has_it(each)]
        if not has_it(winner) or not plain or self._plan.states_replicas():
            return None
        if not can_be_met(list(map(self.odds.cautious, plain))):
            return None
        found = self.odds.smallest_fleet(plain, self.max_gpus)
        return self._order(found).columns()["gpus"] if found else None

    def option(self, winner: Scenario) -> tuple[Row, Evaluation] | Shortfall:
        """With the replay of the fleet that is ordered."""
        plan, order = self._plan, self._order(winner)
        fleet = order.fleet()
        gpus = order.gpus(fleet) or 0
        if (
            not fleet
            or max(pool.deployment.replicas for pool in fleet.pools()) > MAX_REPLICAS
            or gpus > plan.max_gpus
        ):
            return self._why_no_order(winner, order)
        replay, lean = evaluate(fleet), self._lean_columns(winner, gpus)
        headroom_pct, limit = headroom_of(fleet, gpus / lean["lean_gpus"] if lean else None)
        row = {
            **columns_of(fleet),
            **self._replay_columns(replay),
            **self._served_columns(replay),
            **lean,
            **order.columns(),
            "confidence_pct": plan.confidence_pct,
            "probability_pct": 100 * self.odds.probability(fleet),
            "traffic_draws": self.odds.draws,
            "step_time_high_pct": 100 * (step_error(fleet).high - 1),
            "without_router_gpus": self._gpus_without(has_router, winner),
            "without_pools_gpus": self._gpus_without(lambda each: each.prefill, winner),
            "nodes": order.nodes(fleet),
            "node_gpus": order.node_gpus,
            "whole_node_gpus": order.whole_node_gpus(fleet),
            "spare_replicas": _replicas(fleet) - _replicas(winner),
            "replica_loss_gpus": order.gpus(order.surviving("replica")),
            "node_loss_gpus": order.gpus(order.surviving("node")),
            "max_model_len": fleet.server.max_model_len,
            "headroom_pct": headroom_pct,
            "limit": limit,
            **self._hardware.commands_of(fleet)._asdict(),
            "config": self._hardware.config_of(fleet),
        }
        return row, replay

    def scaled_columns(self, scaled: Scaled) -> Row:
        """They replace those of the busiest hour by those of the whole traffic."""
        day, own = scaled.day, scaled.day.scenario
        of_the_order = {"gpus", "replicas"}
        replayed = columns_of(own) | self._replay_columns(day) | self._served_columns(day)
        columns = {name: value for name, value in replayed.items() if name not in of_the_order}
        columns |= scaled.columns | {"config": self._hardware.config_of(own)}
        if own.deployment.autoscale:  # a policy is tried at the confidence's error, and at no larger one
            columns["probability_pct"] = self._plan.confidence_pct
            columns |= {
                name: None for name in WINNERS.names if name.startswith("lean_")
            }  # those of a fixed fleet
        return columns

    def _why_no_order(self, winner: Scenario, order: Order) -> Shortfall:
        name, needed = self._hardware.name, order.gpus(order.fleet())
        carried = f"{winner.deployment.gpu_count() * self._hardware.server_gpus} of {name} carry this load"
        if needed:
            remedy = advise_more_gpus(needed, "raise max_gpus to that")
            return Shortfall(
                Obstacle.CONFIDENCE,
                1,
                f"{carried}, but with the spares and whole nodes that were asked for it takes {needed}: {remedy}.",
                f"With its spares and whole nodes, the fleet would have {needed} {gpus_of(name)}, which is more than "
                "the plan allows.",
            )
        return Shortfall(
            Obstacle.CONFIDENCE,
            1,
            f"{carried} as a whole, but no number of them meets the SLOs in its busiest five minutes alone: "
            "leave survive out, or plan for that time with window_s.",
            f"No number of {gpus_of(name)} meets the SLOs in the busiest five minutes, so no spare can help.",
        )

    def trials(self, ordered: Evaluation) -> list[Row]:
        """For the figure: what fewer GPUs would lose, and what more would buy."""
        fleet, replicas = ordered.scenario, ordered.scenario.deployment.replicas
        sizes = {math.floor(replicas / each) for each in MORE_REPLICAS}
        sizes |= {min(math.ceil(each * replicas), MAX_REPLICAS) for each in MORE_REPLICAS}
        replays = [ordered, *(evaluate(fleet.resized(size)) for size in sorted(sizes - {0, replicas}))]
        return [
            self._replay_columns(each) | {"is_whole_trace": True, "sustained": each.is_sustained()}
            for each in replays
        ]
