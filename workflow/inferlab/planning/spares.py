"""What an order needs beyond the replicas that carry the load: whole nodes, and spares for a failure at the peak."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from inferlab.scenario.demand import Offered
from inferlab.scenario.pools import MAX_REPLICAS
from inferlab.scenario.scenario import Scenario
from inferlab.scenario.shape import work_of
from inferlab.search.edge import fewest
from inferlab.search.evaluate import is_sustained

PEAK_S, LEAST_PEAK_REQUESTS, WARM_UP_SHARE = 300, 1000, 0.25
MOST_TIMES_AT_PEAK = 32


class Nodes(NamedTuple):
    """How replicas of one size lie on nodes of another."""

    node_gpus: int
    replica_gpus: int

    def replicas_a_node(self) -> int:
        return max(1, self.node_gpus // self.replica_gpus)

    def holding(self, replicas: int) -> int:
        return math.ceil(replicas / self.replicas_a_node()) * math.ceil(self.replica_gpus / self.node_gpus)

    def filled(self, replicas: int) -> int:
        """The replicas that those nodes have room for."""
        return math.ceil(replicas / self.replicas_a_node()) * self.replicas_a_node()

    def with_a_spare(self, replicas: int) -> int:
        """Enough to leave that many, when they are spread evenly over one node more and any is lost."""
        return replicas + math.ceil(replicas / math.ceil(replicas / self.replicas_a_node()))


class Stretch(NamedTuple):
    offered: Offered
    began_s: float


def busiest_stretch(offered: Offered, least_s: float = PEAK_S) -> Stretch | None:
    """The time with the most work, after a warm-up. None where that is most of the traffic."""
    load, length_s = offered.load, max(least_s, LEAST_PEAK_REQUESTS / offered.rate_per_s)
    if 2 * length_s > load.arrival_s[-1] - load.arrival_s[0]:
        return None
    work = np.append(0, np.cumsum(work_of(load)))
    ends = np.searchsorted(load.arrival_s, load.arrival_s + length_s)
    first = int(np.argmax(work[ends] - work[:-1]))
    rows = np.arange(
        np.searchsorted(load.arrival_s, load.arrival_s[first] - WARM_UP_SHARE * length_s), ends[first]
    )
    arrival_s = load.arrival_s[rows] - load.arrival_s[rows[0]]
    stretch = replace(load.take(rows), arrival_s=arrival_s, counted=rows >= first)
    busiest = offered._replace(load=stretch, rate_per_s=(ends[first] - first) / length_s)
    return Stretch(busiest, float(load.arrival_s[first]))


def peak_replicas(fleet: Scenario) -> int | None:
    """As many as it has, or more if its busiest stretch, judged alone, needs them. None where no number will do."""
    replicas = fleet.deployment.replicas
    if fleet.concurrency or fleet.demand.is_drawn or not (peak := busiest_stretch(fleet.offered)):
        return replicas

    def holds(count: int) -> bool:
        return count >= replicas and is_sustained(replace(fleet.resized(count), offered=peak.offered))

    return fewest(holds, replicas, min(MAX_REPLICAS, MOST_TIMES_AT_PEAK * replicas))
