"""A fleet at its peak: its headroom, and what more traffic or fewer replicas would do."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from inferlab.intervals import Estimate
from inferlab.planning.spares import busiest_stretch
from inferlab.records.tables import Row
from inferlab.scenario.demand import Demand, Offered
from inferlab.scenario.description import columns_of
from inferlab.scenario.objectives import METRICS
from inferlab.scenario.pools import MAX_REPLICAS
from inferlab.scenario.scenario import Scenario
from inferlab.search.capacity import Capacity, Probe, find_capacity
from inferlab.search.confidence import Odds, ready_to_size
from inferlab.search.evaluate import alone, evaluate
from inferlab.search.uncertainty import beyond_seen, widened_capacity
from inferlab.studies.replay.capacity import gpus_of, why_none_is_served

CONFIDENCE_PCT, SCREENED_A_REPLICA = 90, 2000


class Answers(NamedTuple):
    headroom: list[Row]
    scenarios: list[Row]
    doubled: list[Row]
    curve: list[Row]


def at_its_peak(today: Scenario) -> tuple[Scenario, float | None]:
    """With the traffic of its busiest five minutes, made to last, and when those begin. Short traffic is its
    own peak."""
    demand = today.demand
    rate = today.offered.rate_per_s if demand.traffic.is_lasting() else demand.own_rate_per_s()
    whole = Offered(demand.load, demand.own_rate_per_s(), 0)
    if demand.is_drawn or not (busiest := busiest_stretch(whole)):
        return today.at_rate(rate), None
    stretch, began_s = busiest.offered.load, busiest.began_s
    own = stretch.take(np.flatnonzero(stretch.is_counted()))
    own = replace(own, arrival_s=own.arrival_s - own.arrival_s[0], counted=None)
    peak = replace(today, demand=Demand(own, demand.traffic, demand.name))
    return peak.at_rate(busiest.offered.rate_per_s * rate / whole.rate_per_s), began_s


def _times(rate: Estimate, factor: float) -> Estimate:
    return Estimate(*(factor * each for each in rate))


def _rate_columns(rate: Estimate, peak: Scenario) -> Row:
    headroom = _times(rate, 1 / peak.offered.rate_per_s)
    return rate.columns("rate", "_per_s") | headroom.columns("headroom", "_times")


def _tested_rate(tested: Row) -> Estimate | None:
    """The confirmed peak of a live server, or else a load below the prediction that it missed."""
    if pd.notna(tested.get("confirmed_per_s")):
        return Estimate(*(tested[f"confirmed{end}_per_s"] for end in ("", "_low", "_high")))
    missed = [
        tested[name] for name in ("missed_at_per_s", "missed_above_per_s") if pd.notna(tested.get(name))
    ]
    if not missed or (pd.notna(tested["predicted_per_s"]) and tested["predicted_per_s"] <= missed[0]):
        return None
    return Estimate(missed[0], math.nan, math.nan)


def _tested_columns(rate: Estimate, peak: Scenario) -> Row:
    return _rate_columns(rate, peak) | {"is_confirmed": not math.isnan(rate.low)}


@dataclass(frozen=True)
class _Estimator:
    today: Scenario
    price_per_gpu_hour: float | None
    optimism: float = 1.0
    """The predicted capacity over what real loads showed. Each simulation gets that much more traffic."""

    def fleet(self, replicas: int, suffix: str = "") -> Row:
        gpus = gpus_of(self.today.resized(replicas))
        cost = self.price_per_gpu_hour and gpus * self.price_per_gpu_hour
        return {f"replicas{suffix}": replicas, f"gpus{suffix}": gpus, f"cost_per_hour{suffix}": cost}

    def headroom(self, fleet: Scenario, capacity: Capacity) -> Row:
        if not capacity.rate_per_s:
            return {}
        found = capacity.confirmation
        rate = _times(widened_capacity(capacity.rate_per_s, found.scenario), 1 / self.optimism)
        return _rate_columns(rate, fleet) | {
            "beyond_seen": beyond_seen(found.requests, fleet.pricer.verdict.seen),
            "beyond_range_pct": found.outcome.beyond_range_pct(),
        }

    def curve(self, capacity: Capacity) -> list[Row]:
        """The search's own simulations. Samples stand in only below those of the whole traffic, or the curve would
        zigzag."""
        answer = [Probe.of(capacity.confirmation)] if capacity.rate_per_s else []
        probes = [*capacity.probes, *answer]
        lowest = min((each.rate_per_s for each in probes if each.is_whole_trace), default=math.inf)
        return [
            {"replicas": capacity.confirmation.scenario.deployment.replicas}
            | {"rate_per_s": each.rate_per_s / self.optimism}
            | {f"slo_{metric}": getattr(each, f"slo_{metric}") for metric in METRICS}
            for each in sorted(probes)
            if (each.is_whole_trace or each.rate_per_s < lowest)
            and not each.rate_per_s > capacity.saturation_per_s.value
        ]

    def _outcome(self, fleet: Scenario) -> Row:
        replay = evaluate(fleet)
        row: Row = {
            "sustained": replay.is_sustained(),
            "overloaded": replay.is_overloaded(),
            "attainment_pct": replay.attainment_pct(),
        }
        if not row["overloaded"]:  # or else they only tell how long the replay was
            row |= {f"p90_{name}": replay.percentiles_s(name, [0.9])[0] for name in ("ttft_s", "tpot_s")}
            row |= {f"slo_{metric}": replay.objective_statistic_s(metric) for metric in METRICS}
        return row

    def _order(self, fleet: Scenario) -> Row:
        if evaluate(alone(fleet), most_strain=1).strain > 1:
            return {}
        most_gpus = MAX_REPLICAS * fleet.deployment.parallelism().gpus()
        if not (found := Odds(fleet, CONFIDENCE_PCT).smallest_fleet([ready_to_size(fleet)], most_gpus)):
            return {}
        sizes = self.today.deployment.replicas, found.deployment.replicas
        own, enough = (self.fleet(size, "_to_add") for size in (sizes[0], max(sizes)))
        added = {name: value and enough[name] - value for name, value in own.items()}
        return self.fleet(sizes[1], "_needed") | added

    def scenarios(self, peak: Scenario, multiple: float, sizes: Sequence[int]) -> list[Row]:
        busier = peak.with_more_traffic(multiple * self.optimism)
        shared = {"traffic_times": multiple, "rate_per_s": multiple * peak.offered.rate_per_s}
        shared |= {"confidence_pct": CONFIDENCE_PCT} | self._order(busier)
        return [shared | self.fleet(size) | self._outcome(busier.resized(size)) for size in sizes]


def _doubled(estimator: _Estimator, peak: Scenario, long_prompts: Demand | None) -> list[Row]:
    """Twice the traffic on today's fleet and on twice that, and prompts twice as long."""
    own = peak.deployment.replicas
    sizes = [size for size in (own, 2 * own) if size <= MAX_REPLICAS]
    rows = [row | {"prompt_times": 1} for row in estimator.scenarios(peak, 2, sizes)]
    if long_prompts and not why_none_is_served(longer := estimator.today.on_traffic(long_prompts)):
        rows += [row | {"prompt_times": 2} for row in estimator.scenarios(at_its_peak(longer)[0], 1, [own])]
    return rows


def explore(
    today: Scenario,
    multiples: Sequence[float],
    other_sizes: Sequence[int],
    price_per_gpu_hour: float | None = None,
    long_prompts: Demand | None = None,
    tested: Row | None = None,
) -> Answers:
    """Today's fleet comes first, then that with one replica lost. An autoscaler has reached its maximum by the peak.

    `tested` is what real loads showed of a live server's capacity, which counts over the prediction.
    """
    today = today.resized(own := today.deployment.replicas)
    (peak, began_s), estimator = at_its_peak(today), _Estimator(today, price_per_gpu_hour)
    timings, tested_rate = today.timings, _tested_rate(tested or {})
    shared = {"peak_per_s": peak.offered.rate_per_s, "peak_at_s": began_s}
    shared["gpus_are_known"] = bool(
        not today.pricer.verdict.seen or timings.memory_gib or timings.host.tensor_parallel > 1
    )
    if skipped := today.why_not() or why_none_is_served(today):
        row = columns_of(today) | shared | estimator.fleet(own) | {"skipped": skipped}
        if tested_rate:  # it is a mean rate of the whole traffic
            at_peak = peak.offered.rate_per_s / today.offered.rate_per_s if began_s is not None else 1
            row |= _tested_columns(_times(tested_rate, at_peak), peak)
        return Answers([row], [], [], [])

    sizes = [size for size in dict.fromkeys([own, own - 1, *sorted(other_sizes)]) if size]
    capacities = [find_capacity(peak.resized(size), SCREENED_A_REPLICA * size) for size in sizes]
    if tested and tested_rate and (predicted := capacities[0].rate_per_s):
        if began_s is not None and pd.notna(tested["predicted_per_s"]):
            tested_rate = _times(tested_rate, predicted.value / tested["predicted_per_s"])
        estimator = replace(estimator, optimism=predicted.value / tested_rate.value)
    headroom = [
        columns_of(today.resized(size)) | shared | estimator.fleet(size) | estimator.headroom(peak, capacity)
        for size, capacity in zip(sizes, capacities, strict=True)
    ]
    if tested_rate:
        headroom[0] |= _tested_columns(tested_rate, peak)
    scenarios = [
        row for multiple in sorted({1, *multiples}) for row in estimator.scenarios(peak, multiple, sizes)
    ]
    curve = [row for capacity in capacities for row in estimator.curve(capacity)]
    return Answers(headroom, scenarios, _doubled(estimator, peak, long_prompts), curve)
