"""The one way to evaluate a scenario, and the one meaning of a load that is sustained."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from inferlab.compiled import warn_once_if_uncompiled
from inferlab.errors import InputError
from inferlab.scenario.attainment import within, worst_attainment_pct, worst_strain
from inferlab.scenario.objectives import MEAN
from inferlab.scenario.scenario import Scenario
from inferlab.search.saturation import saturation_per_s
from inferlab.search.simulate import Outcome, simulate
from inferlab.serving.outcomes import Allowance

MOST_BUSY, MOST_BACKLOG = 0.8, 0.01  # of the traffic's length


def statistic_s(seconds: np.ndarray, statistic: str) -> float:
    """The mean, or a percentile such as `p99`, of the requests that have that latency."""
    if not len(known := seconds[~np.isnan(seconds)]):
        return math.nan
    return float(known.mean() if statistic == MEAN else np.quantile(known, float(statistic[1:]) / 100))


@dataclass(frozen=True)
class Evaluation:
    scenario: Scenario
    outcome: Outcome

    @property
    def requests(self) -> pd.DataFrame:
        return self.outcome.requests

    @cached_property
    def strain(self) -> float:
        """The most that any objective uses of what it allows. Above 1, that one is missed.

        Under an autoscaler, each hour is judged by itself too, so that a failing morning cannot hide in a good night.
        """
        if self.outcome.was_stopped:
            return math.inf
        scaling = self.scenario.server.scaling
        return worst_strain(self.outcome.counted, self.scenario.objectives, scaling and scaling.hour_s)

    @cached_property
    def saturation_per_s(self) -> float:
        scenario = self.scenario
        return saturation_per_s(
            scenario.offered.load, scenario.server, scenario.pricer.timer, self.outcome.every
        )

    def utilisation(self) -> float:
        """The rate over the saturation. A closed loop sends no more than is served, and one burst has no rate."""
        if self.scenario.concurrency or math.isnan(self.scenario.offered.rate_per_s):
            return 0.0
        return float(np.nan_to_num(self.scenario.offered.rate_per_s / self.saturation_per_s))

    def is_overloaded(self) -> bool:
        """Its latencies then grow with the traffic's length, however good they look."""
        return not self.has_time_to_spare() and self.utilisation() > 1

    def has_time_to_spare(self) -> bool:
        """Every replica was often idle, and no backlog built up. Saturation then takes no replay to rule out."""
        outcome, span_s = self.outcome, float(self.outcome.load.arrival_s[-1])
        is_often_idle = all(replica.busy_s < MOST_BUSY * span_s for replica in outcome.replicas())
        is_whole = not (outcome.was_stopped or self.scenario.prefill)
        return (
            is_whole
            and is_often_idle
            and np.nanmax(outcome.every["queued_s"], initial=0) < MOST_BACKLOG * span_s
        )

    def is_sustained(self) -> bool:
        return self.strain <= 1 and not self.is_overloaded()

    def attainment_pct(self) -> float:
        return float(100 * within(self.outcome.counted, self.scenario.objectives.request_limits_s()).mean())

    def worst_attainment_pct(self, window_s: float) -> float:
        return worst_attainment_pct(self.outcome.counted, self.scenario.objectives, window_s)

    def gpu_hours(self) -> float:
        """Of all pools, from the first arrival to the last answer, for the requests that count."""
        seconds = 0.0
        for own, pool in zip(self.scenario.pools(), self.outcome.pools, strict=True):
            gpus = own.deployment.tensor_parallel * own.timings.host.tensor_parallel * own.server.ranks
            seconds += gpus * sum(until_s - from_s for from_s, until_s in pool.paid_s(self.end_s()))
        return float(seconds / 3600 * self.outcome.load.is_counted().mean())

    def rejected_pct(self) -> float:
        return float(100 * (self.outcome.counted["rejected"] > 0).mean())

    def percentiles_s(self, metric: str, shares: list[float]) -> list[float]:
        """Of the requests that have it."""
        known = (values := self.outcome.counted[metric])[~np.isnan(values)]
        return np.quantile(known, shares).tolist() if len(known) else [math.nan] * len(shares)

    def objective_statistic_s(self, metric: str) -> float:
        """The mean or the percentile that the objectives limit."""
        return statistic_s(self.outcome.counted[metric], self.scenario.objectives.statistic_of(metric))

    def completed_per_s(self) -> float:
        """From the first arrival to the last answer."""
        return len(self.outcome.load) / self.end_s()

    def end_s(self) -> float:
        return max(replica.answered_s() for replica in self.outcome.replicas()) or math.nan

    def output_tokens_a_request(self) -> float:
        """A rejected one has none."""
        own = self.outcome.counted
        return float((own["output_tokens"] * (own["rejected"] == 0)).mean())


def evaluate(scenario: Scenario, most_strain: float | None = None) -> Evaluation:
    """With `most_strain`, the replay ends as soon as so many requests have missed that its strain is above that."""
    if reason := scenario.why_not():
        raise InputError(f"The deployment cannot be replayed: {reason}.")
    warn_once_if_uncompiled()
    load, allowances = scenario.offered.load, []
    if most_strain:
        counted = int(np.count_nonzero(load.is_counted()))
        goals = [goal for goal in scenario.objectives.goals() if goal.share_pct]
        for goal in goals:
            misses = min(counted, most_strain * (goal.allowed_misses(counted) + 1) - 1)
            allowances.append(Allowance(goal.limits_s, int(misses)))
    outcome = simulate(load, scenario.server, scenario.pricer.timer, scenario.concurrency, allowances)
    return Evaluation(scenario, outcome)


def is_sustained(scenario: Scenario) -> bool:
    return evaluate(scenario, most_strain=1).is_sustained()


def alone(scenario: Scenario) -> Scenario:
    """Each request on an idle replica whose cache has kept every earlier prefix. No fleet does better."""
    load, server = scenario.offered.load, scenario.server
    is_rejected = server.rejections(load.prompt_tokens, load.output_tokens) > 0
    load = replace(load, output_tokens=np.where(is_rejected, 0, load.output_tokens))  # so that it still is
    load = replace(load, sessions=None)  # one user would otherwise wait through every think time
    idle = replace(scenario, server=server.in_both_pools(replicas=1, scaling=None, uneven=(), kv_blocks=None))
    return replace(idle, offered=scenario.offered._replace(load=load), concurrency=1)
