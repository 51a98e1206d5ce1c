"""From the replicas that carry the load to the GPUs that are ordered."""

from functools import cached_property

from inferlab.planning.settings import Plan
from inferlab.planning.spares import Nodes, peak_replicas
from inferlab.scenario.scenario import Scenario
from inferlab.search.confidence import Odds


class Order:
    def __init__(self, plan: Plan, node_gpus: int, fleet: Scenario, odds: Odds) -> None:
        self._plan, self._fleet, self._odds = plan, fleet, odds
        # A fitted server may span several GPUs, though it is one replica to a replay.
        replica_gpus = fleet.deployment.parallelism().gpus() * fleet.timings.host.tensor_parallel
        self.nodes = Nodes(node_gpus, replica_gpus)

    @cached_property
    def _at_the_peak(self) -> int | None:
        return peak_replicas(self._odds.cautious(self._fleet))

    def surviving(self, loss: str) -> int | None:
        """The replicas with which the peak is still served after that loss."""
        if self._at_the_peak is None:
            return None
        return self._at_the_peak + 1 if loss == "replica" else self.nodes.with_a_spare(self._at_the_peak)

    def replicas(self) -> int | None:
        """None where the plan must survive a loss, and no number can."""
        plan = self._plan
        needed = self.surviving(plan.survive) if plan.survive else self._fleet.deployment.replicas
        return needed and (self.nodes.filled(needed) if plan.whole_nodes else needed)

    def gpus(self, replicas: int | None) -> int | None:
        if replicas and self._plan.whole_nodes:
            return self.nodes.holding(replicas) * self.nodes.node_gpus
        return replicas and replicas * self.nodes.replica_gpus
