"""A fleet at its peak: its headroom, and what more traffic or fewer replicas would do."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from inferlab.intervals import Estimate
from inferlab.planning.spares import busiest_stretch
from inferlab.records.tables import Row
from inferlab.scenario.demand import Demand, Offered
from inferlab.scenario.description import columns_of
from inferlab.scenario.pools import MAX_REPLICAS
from inferlab.scenario.scenario import Scenario
from inferlab.search.capacity import find_capacity
from inferlab.search.confidence import Odds, ready_to_size
from inferlab.search.evaluate import evaluate
from inferlab.search.uncertainty import beyond_seen, widened_capacity
from inferlab.studies.replay.capacity import why_none_is_served

CONFIDENCE_PCT, SCREENED_A_REPLICA = 90, 2000


class Answers(NamedTuple):
    headroom: list[Row]
    scenarios: list[Row]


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


def _headroom(fleet: Scenario) -> Row:
    capacity = find_capacity(fleet, SCREENED_A_REPLICA * fleet.deployment.replicas)
    if not capacity.rate_per_s:
        return {}
    found = capacity.confirmation
    rate = widened_capacity(capacity.rate_per_s, found.scenario)
    factor = Estimate(*(each / fleet.offered.rate_per_s for each in rate))
    return {
        **rate.columns("rate", "_per_s"),
        **factor.columns("headroom", "_times"),
        "beyond_seen": beyond_seen(found.requests, fleet.pricer.verdict.seen),
        "beyond_range_pct": found.outcome.beyond_range_pct(),
    }


def _scenario(fleet: Scenario) -> Row:
    replay = evaluate(fleet)
    row: Row = {
        "rate_per_s": fleet.offered.rate_per_s,
        "sustained": replay.is_sustained(),
        "overloaded": replay.is_overloaded(),
        "attainment_pct": replay.attainment_pct(),
    }
    if not row["overloaded"]:  # or else they only tell how long the replay was
        row |= {f"p90_{name}": replay.percentiles_s(name, [0.9])[0] for name in ("ttft_s", "tpot_s")}
    return row


def _replicas_needed(fleet: Scenario) -> int | None:
    most_gpus = MAX_REPLICAS * fleet.deployment.parallelism().gpus()
    found = Odds(fleet, CONFIDENCE_PCT).smallest_fleet([ready_to_size(fleet)], most_gpus)
    return found.deployment.replicas if found else None


def explore(today: Scenario, multiples: Sequence[float], other_sizes: Sequence[int]) -> Answers:
    """Today's fleet comes first, then that with one replica lost. An autoscaler has reached its maximum by the peak."""
    today = today.resized(today.deployment.replicas)
    if skipped := today.why_not() or why_none_is_served(today):
        return Answers([columns_of(today) | {"skipped": skipped}], [])
    (peak, began_s), own = at_its_peak(today), today.deployment.replicas
    sizes = [size for size in dict.fromkeys([own, own - 1, *sorted(other_sizes)]) if size]
    at_peak = {"peak_per_s": peak.offered.rate_per_s, "peak_at_s": began_s}
    headroom = [columns_of(today.resized(size)) | at_peak | _headroom(peak.resized(size)) for size in sizes]
    scenarios = []
    for multiple in sorted({1, *multiples}):
        busier = peak.with_more_traffic(multiple)
        needed = _replicas_needed(busier) if any("rate_per_s" in each for each in headroom) else None
        shared = {"traffic_times": multiple, "replicas_needed": needed, "confidence_pct": CONFIDENCE_PCT}
        scenarios += [shared | {"replicas": size} | _scenario(busier.resized(size)) for size in sizes]
    return Answers(headroom, scenarios)
