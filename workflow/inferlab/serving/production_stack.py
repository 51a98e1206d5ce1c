"""The `session` routing of vLLM's production-stack: a consistent hash of the session, whatever the load."""

from bisect import bisect
from collections import deque
from hashlib import blake2b

from inferlab.serving.replica import Replica
from inferlab.serving.request import Replayed
from inferlab.serving.routers import Router
from inferlab.serving.server import SimulatedServer

POINTS_A_REPLICA, RATE_WINDOW_S = 160, 60


def _point(*names: int) -> bytes:
    return blake2b(repr(names).encode(), digest_size=8).digest()


class SessionHash(Router):
    """A request with no session goes to the replica that got the fewest in the last minute."""

    needs = "sessions"

    def __init__(self, server: SimulatedServer) -> None:
        super().__init__(server)
        self._seed = server.seed
        self._members: list[Replica] = []
        self._points: list[bytes] = []
        self._owners: list[Replica] = []
        self._recent: deque[tuple[float, int]] = deque()
        self._counts: list[int] = []

    def meets(self, replica: Replica) -> None:
        self._counts.append(0)

    def _on_the_ring(self, session: int, replicas: list[Replica]) -> Replica:
        if replicas != self._members:
            ring = {
                _point(self._seed, each.index, place): each
                for each in replicas
                for place in range(POINTS_A_REPLICA)
            }
            self._members, self._points = list(replicas), sorted(ring)
            self._owners = [ring[point] for point in self._points]
        return self._owners[bisect(self._points, _point(session)) % len(self._points)]

    def pick(self, request: Replayed, replicas: list[Replica], now_s: float) -> Replica:
        while self._recent and self._recent[0][0] < now_s - RATE_WINDOW_S:
            self._counts[self._recent.popleft()[1]] -= 1
        if request.session >= 0:
            chosen = self._on_the_ring(request.session, replicas)
        else:
            chosen = min(replicas, key=lambda each: self._counts[each.index])
        self._recent.append((now_s, chosen.index))
        self._counts[chosen.index] += 1
        return chosen
