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
        for _ in range(server.replicas):
            self.join(0.0)

    def join(self, now_s: float) -> Replica:
        """It serves at once, with an empty cache."""
        index = len(self.replicas)
        timer = self._first_timers[index] if index < len(self._first_timers) else self._timer
        replica = Replica(index, self.server, timer, self._outcomes, self._draws)
        self._router.meets(replica)
        self.replicas.append(replica)
        self.serving.append(replica)
        self._joined_s.append(now_s)
        return replica

    def leave(self, replica: Replica, now_s: float) -> None:
        """It gets no more requests, and ends those that it has."""
        if self.serving == [replica]:
            raise ValueError("A pool needs at least one replica.")
        self.serving.remove(replica)
        self._left_s[replica.index] = now_s

    def send(self, request: Replayed, now_s: float) -> Replica:
        replica = self._router.pick(request, self.serving, now_s)
        self._routed[request.row] = replica.index
        replica.submit(request, now_s)
        return replica

    def replica_seconds(self, end_s: float) -> float:
        """After a replay that ended then. A replica that leaves is paid for until it has drained."""
        seconds = 0.0
        for replica in self.replicas:
            gone_s = max(self._left_s.get(replica.index, end_s), replica.clock_s)
            seconds += gone_s - self._joined_s[replica.index]
        return seconds
