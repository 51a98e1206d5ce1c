"""An option that scales itself: its policy, and what that saves against the fixed fleet."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from inferlab.errors import InputError
from inferlab.planning.alike import with_flags_like
from inferlab.planning.doubling import doubling_columns
from inferlab.planning.settings import Plan
from inferlab.planning.shortfall import Obstacle, Shortfall
from inferlab.planning.spares import busiest_stretch
from inferlab.planning.wording import gpus_of
from inferlab.records.tables import Row
from inferlab.scenario.attainment import worst_attainment_pct
from inferlab.scenario.autoscale import Autoscale
from inferlab.scenario.cycle import shares_of_the_peak
from inferlab.scenario.demand import Demand
from inferlab.scenario.pools import MAX_REPLICAS
from inferlab.scenario.scenario import Scenario
from inferlab.scenario.whole_demand import PartOfDemand
from inferlab.search.confidence import Odds
from inferlab.search.evaluate import Evaluation, evaluate
from inferlab.search.fleet_size import most_replicas
from inferlab.search.over_time import PART_S
from inferlab.search.tuning import Tuned, Tuner, fewest_in_every_hour
from inferlab.serving.scaling import HOUR_S

LEAST_CYCLE_S = 1.95 * HOUR_S  # two hours, less the gaps at their ends
LEAST_SAVING_PCT = 5  # less is not worth an autoscaler's risks
QUICK_START_S, QUICKER_TIMES = 60, 3
FINE_ENOUGH = 12  # replicas, beyond which smaller ones follow the traffic hardly any better
MOST_TIMES_THE_HOUR = 8
SEARCHED = ("metric", "target", "min_replicas", "max_replicas", "scale_up_window_s", "scale_down_window_s")
QUIET_SHARE = 0.7  # of the fixed fleet, below which an ideal one leaves room for a real autoscaler's margin


class Scaled(NamedTuple):
    fixed: Scenario
    """The fleet that is ordered, on the busiest hour. Under a policy, that is its maximum."""
    day: Evaluation
    """Under the policy. Of the fixed fleet where there is none."""
    columns: Row


class _Replayed(NamedTuple):
    tuned: Tuned
    day: Evaluation


def require_a_cycle(demand: Demand) -> None:
    if (seconds := demand.stated().duration_s) < LEAST_CYCLE_S:
        raise InputError(
            f"The traffic of {demand.name} lasts {seconds / 60:,.3g} minutes, which is too short to show a daily "
            "cycle. Tuning an autoscaler takes at least two hours with both the quiet and the busy times, and best a "
            "day. Give a longer trace, or typical lengths with `daily: {peak_per_s: 30, trough_per_s: 3}` "
            "(--daily 3 30)."
        )


def busiest_hour(day: Demand) -> Demand:
    whole = day.stated()
    load = busiest.offered.load if (busiest := busiest_stretch(whole, HOUR_S)) else whole.load
    load = load.take(np.flatnonzero(load.is_counted()))
    return PartOfDemand(
        replace(load, arrival_s=load.arrival_s - load.arrival_s[0], counted=None), day.traffic, day.name
    )


def _ideal_gpus(fleet: Scenario, least: int | None = None) -> float:
    """On average over its traffic, if its replicas followed that at once."""
    own, shares = fleet.deployment, shares_of_the_peak(fleet.offered.load)
    replicas = float(np.ceil(shares * own.replicas).clip(least or 1).mean())
    return replicas * own.parallelism().gpus() * fleet.timings.host.tensor_parallel


class ScalingSearch:
    def __init__(self, plan: Plan, day: Demand, odds: Odds, max_gpus: int) -> None:
        self._plan, self._day, self._odds, self._max_gpus = plan, day, odds, max_gpus

    def _for_every_hour(self, fleet: Scenario) -> Scenario | None:
        """Another hour than the busiest can be the hardest, as with bursts or long prompts."""
        least = max(
            fleet.deployment.replicas, min(each.min_replicas or 1 for each in self._plan.autoscalers())
        )
        most = min(most_replicas(fleet, self._max_gpus), MOST_TIMES_THE_HOUR * least, MAX_REPLICAS)
        replicas = fewest_in_every_hour(self._odds.cautious(fleet.on_traffic(self._day)), least, most)
        return fleet.with_replicas(replicas) if replicas else None

    def _best_to_scale(self, winner: Scenario, candidates: Sequence[Scenario]) -> Scenario:
        """Small replicas follow the traffic more closely, even if more GPUs serve its peak."""
        fleets = [winner]
        for each in with_flags_like(winner, candidates) if winner.deployment.replicas < FINE_ENOUGH else ():
            is_smaller = each.deployment.parallelism().gpus() < winner.deployment.parallelism().gpus()
            most = min(self._max_gpus, 2 * winner.deployment.gpu_count())
            if is_smaller and (found := self._odds.smallest_fleet([each], most)):
                fleets.append(found)
        best = min(fleets, key=lambda fleet: _ideal_gpus(fleet.on_traffic(self._day)))
        return winner if best is winner else self._for_every_hour(best) or winner

    def _why_not_within_bounds(self, name: str, fleet: Scenario) -> Shortfall:
        most = max(each.max_replicas or 0 for each in self._plan.autoscalers())
        return Shortfall(
            Obstacle.CONFIDENCE,
            1,
            f"The hardest hour needs {fleet.deployment.replicas} replicas of {name}, and autoscale.max_replicas is "
            f"{most}. Raise that, or leave it out.",
            f"The hardest hour needs {fleet.deployment.replicas} replicas on {gpus_of(name)}, and the autoscaler may "
            f"run only {most}. Allow it more.",
        )

    def search(self, name: str, winner: Scenario, candidates: Sequence[Scenario]) -> Scaled | Shortfall:
        """`winner` is the smallest fixed fleet for the busiest hour."""
        if not (fixed := self._for_every_hour(winner)):
            reason = (
                f"{winner.deployment.replicas} replicas of {name} carry the busiest hour, but no fleet within max_gpus "
                "meets the SLOs in every hour. Plan the other hours with window_s, to see what they lack."
            )
            gist = f"No fleet of {gpus_of(name)} that the plan allows meets the SLOs in every hour."
            return Shortfall(Obstacle.CONFIDENCE, 1, reason, gist)
        for fleet in (self._best_to_scale(fixed, candidates), fixed):
            replicas = fleet.deployment.replicas
            if stated := [
                each for each in self._plan.autoscalers() if (each.max_replicas or replicas) >= replicas
            ]:
                return _Comparison(
                    fixed.on_traffic(self._day), fleet.on_traffic(self._day), self._odds
                ).scaled(stated, fixed, fleet)
        return self._why_not_within_bounds(name, fixed)


class _Comparison:
    """Policies for one kind of replica against the fixed fleet, both on the whole traffic."""

    def __init__(self, fixed: Scenario, scalable: Scenario, odds: Odds) -> None:
        self._fixed, self._scalable, self._tuner = fixed, scalable, Tuner(odds.cautious(scalable))
        self._fixed_gpus = fixed.deployment.gpu_count() * fixed.timings.host.tensor_parallel

    def _mean_gpus(self, day: Evaluation) -> float:
        return day.gpu_hours() / day.end_s() * HOUR_S

    def _saving_pct(self, day: Evaluation) -> float:
        return 100 * (1 - self._mean_gpus(day) / self._fixed_gpus)

    def _worthwhile(self, stated: Autoscale, start: Autoscale | None = None) -> _Replayed | None:
        if self._scalable.deployment.replicas <= (stated.min_replicas or 1):
            return None
        if not (tuned := self._tuner.tune(stated, start)):
            return None
        day = evaluate(self._scalable.with_autoscale(tuned.policy))
        return (
            _Replayed(tuned, day)
            if day.is_sustained() and self._saving_pct(day) >= LEAST_SAVING_PCT
            else None
        )

    def _quicker_start(self, stated: Autoscale, found: _Replayed | None) -> Row:
        seconds = round(min(QUICK_START_S, stated.cold_start_s / QUICKER_TIMES))
        if seconds >= stated.cold_start_s:
            return {}
        quick = self._worthwhile(
            stated.model_copy(update={"cold_start_s": seconds}), found and found.tuned.policy
        )
        savings_pct = [self._saving_pct(each.day) for each in (quick, found) if each]
        return {"quick_start_s": seconds, "quick_start_saving_pct": max(savings_pct, default=None)}

    def _why_fixed(self, stated: Autoscale, quicker: Row) -> str:
        if self._scalable.deployment.replicas <= (stated.min_replicas or 1):
            single = (
                "a single decode replica, the only kind that scales,"
                if self._fixed.prefill
                else "a single replica"
            )
            least = "min_replicas keeps" if stated.min_replicas else f"{single} is"
            return f"Scaling saves nothing, since {least} all that the busiest hour needs."
        if kept := [name for name in SEARCHED if getattr(stated, name) is not None]:
            return (
                f"With the stated {', '.join(kept)} and a cold start of {stated.cold_start_s:,g} s, the autoscaler "
                f"misses the SLOs or saves under {LEAST_SAVING_PCT}%. The plan tunes each key that you leave out."
            )
        has_quiet_times = _ideal_gpus(self._scalable, stated.min_replicas) < QUIET_SHARE * self._fixed_gpus
        if has_quiet_times or quicker.get("quick_start_saving_pct"):
            return (
                f"No policy that saves {LEAST_SAVING_PCT}% covers a cold start of {stated.cold_start_s:,g} s, since "
                "the traffic rises faster than replicas start. If it rises at known hours, start replicas ahead of it "
                "with autoscale.schedule."
            )
        return (
            f"Scaling saves next to nothing: no policy that meets the SLOs in every hour saves "
            f"{LEAST_SAVING_PCT}%, since the quiet times are too busy, too short or too bursty for fewer replicas."
        )

    def scaled(self, policies: Sequence[Autoscale], fixed: Scenario, scalable: Scenario) -> Scaled:
        """The last two are the same fleets on the busiest hour."""
        results = ((stated, self._worthwhile(stated)) for stated in policies)
        stated, found = max(results, key=lambda each: self._saving_pct(each[1].day) if each[1] else 0)
        day, quicker = found.day if found else evaluate(self._fixed), self._quicker_start(stated, found)
        columns = quicker | {
            "cold_start_s": stated.cold_start_s,
            "fixed_gpus": self._fixed_gpus,
            "fixed_gpu_hours": self._fixed_gpus * day.end_s() / HOUR_S,
            "mean_gpus": self._mean_gpus(day) if found else self._fixed_gpus,
            "gpu_hours": day.gpu_hours(),
            "saving_pct": self._saving_pct(day) if found else 0,
            "worst_hour_attainment_pct": day.worst_attainment_pct(HOUR_S),
            "worst_minutes_attainment_pct": worst_attainment_pct(
                day.outcome.counted, self._fixed.objectives, PART_S, least=1
            ),
        }
        if not found:
            return Scaled(fixed, day, columns | {"why_fixed": self._why_fixed(stated, quicker)})
        policy, pool = found.tuned.policy, day.outcome.pools[0]
        assert pool.server.scaling
        columns |= policy.model_dump(
            include={"min_replicas", "max_replicas", "scale_up_window_s", "scale_down_window_s"}
        )
        columns |= {
            "scaling_metric": policy.metric,
            "scaling_target": policy.target,
            "cold_starts": len(pool.replicas) // pool.server.scaling.replicas_a_pod
            - pool.server.scaling.start_replicas,
            "confirmed_attainment_pct": found.tuned.confirmed_pct,
        }
        return Scaled(
            scalable.with_replicas(policy.behavior().max_replicas), day, columns | doubling_columns(day)
        )
