"""The autoscaler's policy that costs least, of those that meet the objectives in every hour.

Each key is tried in turn on a shortened day, with the highest target that holds. The whole traffic then decides that
target, and traffic that it was not tuned on confirms it. Every replay has steps as slow as the confidence asks.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from inferlab.scenario.autoscale import SCALED_ON, Autoscale
from inferlab.scenario.cycle import shares_of_the_peak, shortened
from inferlab.scenario.demand import Offered
from inferlab.scenario.scenario import Scenario
from inferlab.search.edge import as_printed, edge, fewest
from inferlab.search.evaluate import Evaluation, evaluate
from inferlab.serving.scaling import HOUR_S

SCREENED_REQUESTS, LEAST_SCREENED_S, MOST_SHORTENED = 120_000, 2 * HOUR_S, 8
TARGET_STEP, FEWER_STEPS, MORE_STEPS, BACK_OFF = 1.06, 40, 24, 2
FULLEST_CACHE = 0.85  # of a target, so that the tolerance still leaves room above it
UP_WINDOWS_S, DOWN_WINDOWS_S = (0, 30, 90), (120, 300, 600)
MINIMUM_STEP = 1.3
WORTH_A_CHANGE = 0.99  # of the cost: anything nearer is noise
MISLED = 0.75  # of the screen's target
CONFIRMING_DRAWS, MOST_DRAWS = 2, 9


class Tried(NamedTuple):
    policy: Autoscale
    gpu_hours: float
    """Infinite where no target holds."""


class Tuned(NamedTuple):
    policy: Autoscale
    confirmed_pct: float
    """The attainment in the worst hour of traffic that it was not tuned on."""


def _changed(policy: Autoscale, **keys: Any) -> Autoscale:
    return policy.model_copy(update=keys)


def _rung(target: float) -> int:
    return round(math.log(target, TARGET_STEP))


def _target(rung: int) -> float:
    return as_printed(TARGET_STEP**rung)


class _Traffic:
    """Policies on one load."""

    def __init__(self, cautious: Scenario, offered: Offered, hour_s: float = HOUR_S, seed: int = 0) -> None:
        self._scenario, self._hour_s, self._seed = replace(cautious, offered=offered), hour_s, seed
        self._costs: dict[str, float] = {}

    def replay(self, policy: Autoscale, most_strain: float | None = 1) -> Evaluation:
        scaled = self._scenario.with_autoscale(policy)
        assert scaled.server.scaling
        scaling = scaled.server.scaling._replace(hour_s=self._hour_s)
        return evaluate(
            scaled.with_server(scaling=scaling, seed=scaled.server.seed + self._seed), most_strain
        )

    def gpu_hours(self, policy: Autoscale) -> float:
        """Infinite if it does not hold."""
        if (key := policy.model_dump_json()) not in self._costs:
            replay = self.replay(policy)
            self._costs[key] = replay.gpu_hours() if replay.strain <= 1 else math.inf
        return self._costs[key]


def _fixed(replicas: int, metric: str = "running") -> Autoscale:
    """A policy that never acts, under which each hour is judged all the same."""
    return Autoscale.model_validate(
        {"metric": metric, "target": 0.5, "min_replicas": replicas, "max_replicas": replicas}
    )


def fewest_in_every_hour(cautious: Scenario, least: int, most: int) -> int | None:
    """Of fixed replicas."""
    whole = _Traffic(cautious, cautious.offered)
    return fewest(lambda count: count >= least and whole.gpu_hours(_fixed(count)) < math.inf, least, most)


class Tuner:
    def __init__(self, cautious: Scenario) -> None:
        """It has the whole traffic, and the fixed fleet that holds in every hour of that."""
        self._cautious, self._replicas = cautious, cautious.deployment.replicas
        offered = cautious.offered
        self._whole = self._screen = _Traffic(cautious, offered)
        times = min(
            math.ceil(len(offered.load) / SCREENED_REQUESTS),
            offered.duration_s // LEAST_SCREENED_S,
            MOST_SHORTENED,
        )
        if times > 1:
            screen = offered._replace(load=shortened(offered.load, int(times)))
            self._screen = _Traffic(cautious, screen, HOUR_S / times)
        self._at_the_peak = cache(self._read_at_the_peak)

    @cached_property
    def _needed(self) -> list[int]:
        """Roughly, in each quarter of an hour."""
        shares = shares_of_the_peak(self._cautious.offered.load)
        return [max(1, math.ceil(share * self._replicas)) for share in shares]

    def _read_at_the_peak(self, metric: str) -> float:
        """For each replica of the fixed fleet. A healthy one has next to no queue."""
        syncs = self._screen.replay(_fixed(self._replicas, metric), None).outcome.syncs
        reading = float(np.quantile([each.value for each in syncs], 0.9)) / self._replicas
        return max(reading, 0.001 if metric == "kv_cache" else 1)

    def _first_policy(self, stated: Autoscale) -> Autoscale:
        most = stated.max_replicas or max(
            self._replicas, stated.min_replicas or 1, stated.start_replicas or 1, *stated.schedule.values()
        )
        usual = _changed(stated, max_replicas=most).behavior()
        return _changed(
            stated,
            metric=stated.metric or "running",
            min_replicas=usual.min_replicas,
            max_replicas=most,
            start_replicas=stated.start_replicas or min(self._needed[0], most),
            scale_up_window_s=usual.up_window_s,
            scale_down_window_s=usual.down_window_s,
        )

    def _with_best_target(self, traffic: _Traffic, stated: Autoscale, policy: Autoscale) -> Tried:
        """The search starts from any target that it has."""
        if stated.target:
            return Tried(policy, traffic.gpu_hours(policy))

        def tried(rung: int) -> Tried:
            return Tried(own := _changed(policy, target=_target(rung)), traffic.gpu_hours(own))

        peak = _rung(self._at_the_peak(policy.metric))
        most = min(peak + MORE_STEPS, _rung(FULLEST_CACHE) if policy.metric == "kv_cache" else math.inf)
        guess = _rung(policy.target) if policy.target else peak
        found = edge(lambda rung: tried(rung).gpu_hours < math.inf, guess, peak - FEWER_STEPS, int(most))
        return Tried(policy, math.inf) if found is None else tried(found)

    def _minimums(self) -> Iterable[int]:
        count = max(2, min(self._needed))
        while count < self._replicas:
            yield count
            count = math.ceil(count * MINIMUM_STEP)

    def _with_best_minimum(self, traffic: _Traffic, stated: Autoscale, best: Tried) -> Tried:
        """A few replicas have the least room while another starts, so a higher minimum can allow a higher target."""
        for count in () if stated.min_replicas else self._minimums():
            if count <= (best.policy.min_replicas or 1):
                continue
            tried = self._with_best_target(traffic, stated, _changed(best.policy, min_replicas=count))
            if tried.gpu_hours > WORTH_A_CHANGE * best.gpu_hours:
                break
            best = tried
        return best

    def _screened(self, stated: Autoscale) -> Tried:
        best = self._with_best_target(self._screen, stated, self._first_policy(stated))
        best = self._with_best_minimum(self._screen, stated, best)
        choices: dict[str, Iterable[object]] = {
            "metric": SCALED_ON,
            "scale_up_window_s": UP_WINDOWS_S,
            "scale_down_window_s": DOWN_WINDOWS_S,
        }
        for name, values in choices.items():
            for value in values if getattr(stated, name) is None else ():
                if value != getattr(best.policy, name):
                    changes = {name: value} | ({"target": None} if name == "metric" else {})
                    tried = self._with_best_target(self._screen, stated, _changed(best.policy, **changes))
                    best = tried if tried.gpu_hours < WORTH_A_CHANGE * best.gpu_hours else best
        return best

    def _confirmed(self, stated: Autoscale, policy: Autoscale) -> Tuned | None:
        """A draw that fails lowers the target, and so has tuned it. Only new draws can then confirm it."""
        own, rate = self._cautious, self._cautious.offered.rate_per_s
        passed_pct: list[float] = []
        for seed in range(1, 1 + MOST_DRAWS):
            replay = _Traffic(own, own.demand.redrawn(rate, seed).at_rate(rate), seed=seed).replay(policy)
            passed_pct = [*passed_pct, replay.worst_attainment_pct(HOUR_S)] if replay.strain <= 1 else []
            if len(passed_pct) == CONFIRMING_DRAWS and self._whole.gpu_hours(policy) < math.inf:
                start = max(policy.start_replicas or 1, policy.min_replicas or 1)
                return Tuned(_changed(policy, start_replicas=start), min(passed_pct))
            if len(passed_pct) in (0, CONFIRMING_DRAWS):
                if stated.target or not policy.target:
                    break
                policy, passed_pct = _changed(policy, target=_target(_rung(policy.target) - BACK_OFF)), []
        return None

    def tune(self, stated: Autoscale, start: Autoscale | None = None) -> Tuned | None:
        """Its keys that are left out are searched. With a `start`, that is only the target."""
        if start:
            guess = _changed(start, cold_start_s=stated.cold_start_s)
        elif (screened := self._screened(stated)).gpu_hours < math.inf:
            guess = screened.policy
        else:
            guess = self._first_policy(stated)
        best = self._with_best_target(self._whole, stated, guess)
        if best.gpu_hours == math.inf or (best.policy.target or 0) < MISLED * (guess.target or 0):
            best = self._with_best_minimum(self._whole, stated, best)
        return self._confirmed(stated, best.policy) if best.gpu_hours < math.inf else None
