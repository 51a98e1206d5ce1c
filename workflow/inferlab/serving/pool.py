"""Replicas behind one router. They can join and leave during a replay."""

from collections.abc import Sequence

from inferlab.serving.draws import DraftDraws
from inferlab.serving.outcomes import Outcomes, view
from inferlab.serving.replica import Replica
from inferlab.serving.request import Replayed
from inferlab.serving.routing import ROUTERS
from inferlab.serving.server import SimulatedServer
from inferlab.serving.work import StepTimer


class Pool:
    def __init__(
        self,
        server: SimulatedServer,
        timer: StepTimer,
        outcomes: Outcomes,
        first_timers: Sequence[StepTimer] = (),
    ) -> None:
        """The first replicas may each have a timer of their own."""
        self.server, self._timer, self._outcomes = server, timer, outcomes
        self._first_timers = first_timers
        self._draws = DraftDraws(server.acceptance) if server.acceptance else None
        self._router = ROUTERS[server.routing](server)
        self._routed = view(
            outcomes.replica_column("prefill_replica" if server.is_prefill_pool else "replica")
        )
        self.replicas: list[Replica] = []
        """All that it ever had."""
        self.serving: list[Replica] = []
        self._joined_s: list[float] = []
        self._left_s: dict[int, float] = {}
        scaling = server.scaling
        for _ in range(scaling.start_replicas * scaling.replicas_a_pod if scaling else server.replicas):
            self.serving.append(self.start(0.0))

    def start(self, now_s: float) -> Replica:
        """It is paid for from now, has an empty cache, and gets requests once it is added to `serving`."""
        index = len(self.replicas)
        timer = self._first_timers[index] if index < len(self._first_timers) else self._timer
        replica = Replica(index, self.server, timer, self._outcomes, self._draws)
        self._router.meets(replica)
        self.replicas.append(replica)
        self._joined_s.append(now_s)
        return replica

    def leave(self, replica: Replica, now_s: float) -> None:
        """It gets no more requests, and ends those that it has."""
        if self.serving == [replica]:
            raise ValueError("A pool needs at least one replica.")
        if replica in self.serving:
            self.serving.remove(replica)
        self._left_s[replica.index] = now_s

    def send(self, request: Replayed, now_s: float) -> Replica:
        replica = self._router.pick(request, self.serving, now_s)
        self._routed[request.row] = replica.index
        replica.submit(request, now_s)
        return replica

    def paid_s(self, end_s: float) -> list[tuple[float, float]]:
        """From and until when, after a replay that ended then. A replica that leaves is paid until it has drained."""
        return [
            (self._joined_s[each.index], max(self._left_s.get(each.index, end_s), each.clock_s))
            for each in self.replicas
        ]
