"""The replicas behind their router and front ends, joined by the event queue."""

import heapq
from collections.abc import Callable
from functools import partial
from itertools import cycle

from inferlab.serving.events import EventQueue, Phase
from inferlab.serving.lockstep import Lockstep
from inferlab.serving.replica import Replayed, Replica
from inferlab.serving.server import Server
from inferlab.timings.pricer import StepPricer
from inferlab.timings.settings import FrontEnd


class ApiServer:
    """A replica's front end. vLLM starts a process of it for each data-parallel rank."""

    def __init__(self, settings: FrontEnd, processes: int) -> None:
        self._settings = settings
        self._free_s = [0.0] * processes
        self.holding = 0

    def ready_s(self, request: Replayed) -> float:
        """When the scheduler gets the request."""
        began_s = max(self._free_s[0], request.arrival_s)
        done_s = began_s + request.prompt_tokens * self._settings.prompt_token_us / 1e6
        heapq.heapreplace(self._free_s, done_s)
        return done_s + self._settings.request_ms / 1e3


class Fleet:
    def __init__(self, server: Server, pricer: StepPricer, keeps_timeline: bool, step_by_step: bool) -> None:
        self.events = EventQueue()
        kind = Lockstep if server.ranks > 1 else Replica
        self.replicas: list[Replica | Lockstep] = [
            kind(server, pricer, keeps_timeline, step_by_step) for _ in range(server.replicas)
        ]
        self.on_end: Callable[[float], None] | None = None
        """Called when a request ends. Without it, a replica need not run until something is asked of it."""
        self._server = server
        self._front_ends = [ApiServer(server.front_end, server.ranks) for _ in self.replicas]
        self._turns = cycle(range(server.replicas))
        self._awake: set[Replica | Lockstep] = set()

    def send(self, request: Replayed, now_s: float) -> None:
        request.arrival_s = now_s
        request.rejected = self._server.rejection(request.prompt_tokens, request.max_new_tokens)
        if request.rejected:
            if self.on_end:
                self.events.at(now_s, self.on_end)
            return
        request.replica = place = self._route(now_s)
        self._front_ends[place].holding += 1
        ready_s = self._front_ends[place].ready_s(request)
        if ready_s > now_s:
            self.events.at(ready_s, partial(self._hand_over, request, place))
        else:
            self._hand_over(request, place, now_s)

    def run(self) -> None:
        self.events.run()
        for replica in self.replicas:
            replica.advance(float("inf"))

    def _route(self, now_s: float) -> int:
        if self._server.routing == "round_robin":
            return next(self._turns)
        loads = [
            replica.load(now_s) + front_end.holding
            for replica, front_end in zip(self.replicas, self._front_ends, strict=True)
        ]
        return loads.index(min(loads))

    def _hand_over(self, request: Replayed, place: int, now_s: float) -> None:
        self._front_ends[place].holding -= 1
        replica = self.replicas[place]
        replica.submit(request, now_s)
        if self.on_end and replica not in self._awake:
            self._awake.add(replica)
            self.events.at(replica.clock_s, partial(self._wake, replica, self.on_end), Phase.STEP)

    def _wake(self, replica: Replica | Lockstep, on_end: Callable[[float], None], now_s: float) -> None:
        """It runs no further than the next event, which may send it a request."""
        for _ in replica.work(until_s=self.events.next_s()):
            self.events.at(replica.clock_s, on_end)
        if replica.is_busy():
            self.events.at(replica.clock_s, partial(self._wake, replica, on_end), Phase.STEP)
        else:
            self._awake.remove(replica)
