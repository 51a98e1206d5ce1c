"""From the replicas that carry the load to the GPUs that are ordered."""

from collections.abc import Callable
from functools import cached_property

from inferlab.planning.settings import Plan
from inferlab.planning.spares import Nodes, peak_replicas
from inferlab.records.tables import Row
from inferlab.scenario.scenario import Scenario
from inferlab.search.confidence import Odds


class Order:
    def __init__(self, plan: Plan, node_gpus: int, fleet: Scenario, odds: Odds) -> None:
        self._plan, self._fleet, self._odds, self.node_gpus = plan, fleet, odds, node_gpus

    def _nodes_of(self, pool: Scenario) -> Nodes:
        # A fitted server may span several GPUs, though it is one replica to a replay.
        replica_gpus = pool.deployment.parallelism().gpus() * pool.timings.host.tensor_parallel
        gpu = pool.timings.gpu
        return Nodes(
            gpu.node_gpus if gpu and gpu != self._fleet.timings.gpu else self.node_gpus, replica_gpus
        )

    def _in_each_pool(self, fleet: Scenario, replicas: Callable[[Nodes, int], int]) -> Scenario:
        decoding, *prefilling = (
            replicas(self._nodes_of(pool), pool.deployment.replicas) for pool in fleet.pools()
        )
        fleet = fleet.with_replicas(decoding)
        return fleet.with_prefill_replicas(*prefilling) if prefilling else fleet

    @cached_property
    def _at_the_peak(self) -> Scenario | None:
        replicas = peak_replicas(self._odds.cautious(self._fleet))
        return self._fleet.resized(replicas) if replicas else None

    def surviving(self, loss: str) -> Scenario | None:
        """The fleet with which the peak is still served after that loss, in whichever pool."""
        spared = (lambda _, replicas: replicas + 1) if loss == "replica" else Nodes.with_a_spare
        return self._at_the_peak and self._in_each_pool(self._at_the_peak, spared)

    def filled(self, fleet: Scenario) -> Scenario:
        """Each pool has nodes of its own."""
        return self._in_each_pool(fleet, Nodes.filled) if self._plan.whole_nodes else fleet

    def fleet(self) -> Scenario | None:
        """None where the plan must survive a loss, and no number of replicas can."""
        needed = self.surviving(self._plan.survive) if self._plan.survive else self._fleet
        return needed and self.filled(needed)

    def nodes(self, fleet: Scenario) -> int:
        return sum(self._nodes_of(pool).holding(pool.deployment.replicas) for pool in fleet.pools())

    def _pool_gpus(self, pool: Scenario, in_whole_nodes: bool) -> int:
        nodes, replicas = self._nodes_of(pool), pool.deployment.replicas
        return nodes.holding(replicas) * nodes.node_gpus if in_whole_nodes else replicas * nodes.replica_gpus

    def whole_node_gpus(self, fleet: Scenario) -> int:
        return sum(self._pool_gpus(pool, True) for pool in fleet.pools())

    def gpus(self, fleet: Scenario | None) -> int | None:
        return sum(self._pool_gpus(pool, self._plan.whole_nodes) for pool in fleet.pools()) if fleet else None

    def prefill_gpus(self, fleet: Scenario | None) -> int | None:
        """Of those."""
        return self._pool_gpus(fleet.prefill, self._plan.whole_nodes) if fleet and fleet.prefill else None

    def columns(self) -> Row:
        """What a price needs."""
        fleet = self.fleet()
        gpu = fleet and fleet.prefill and fleet.prefill.timings.gpu
        return {
            "gpus": self.gpus(fleet),
            "prefill_gpus": self.prefill_gpus(fleet),
            "prefill_gpu": gpu and gpu.name,
        }
