"""Which replica gets a request: the interface, and the routers that need no knowledge or have all of it."""

import random
from bisect import bisect
from itertools import accumulate

from inferlab.serving.replica import Replica
from inferlab.serving.request import Replayed
from inferlab.serving.server import SimulatedServer

# A replica is overloaded with this many times the least loaded one's requests, and this many more.
OVERLOAD_RATIO, OVERLOAD_REQUESTS = 1.5, 8


class Router:
    sees_load = False
    """Whether it would steer around a replica that falls behind."""
    needs = ""
    """What a trace must have for it to do more than balance: `prefixes` or `sessions`."""

    def __init__(self, server: SimulatedServer) -> None:
        self._draw = random.Random(server.seed).random

    def meets(self, replica: Replica) -> None:
        """Each one once, in the order of their `index`."""

    def pick(self, request: Replayed, replicas: list[Replica], now_s: float) -> Replica:
        raise NotImplementedError


class RandomRouter(Router):
    """As a Kubernetes service does, or with the uneven shares that a log shows."""

    def __init__(self, server: SimulatedServer) -> None:
        Router.__init__(self, server)
        self._weights = {index: each.weight for index, each in enumerate(server.uneven) if each.weight != 1}

    def pick(self, request: Replayed, replicas: list[Replica], now_s: float) -> Replica:
        draw = self._draw()
        if self._weights:
            bounds = list(accumulate([self._weights.get(each.index, 1.0) for each in replicas]))
            return replicas[bisect(bounds, draw * bounds[len(replicas) - 1])]
        return replicas[int(draw * len(replicas))]


class RoundRobin(Router):
    def __init__(self, server: SimulatedServer) -> None:
        Router.__init__(self, server)
        self._turn = -1

    def pick(self, request: Replayed, replicas: list[Replica], now_s: float) -> Replica:
        self._turn = self._turn + 1 if self._turn + 1 < len(replicas) else 0
        return replicas[self._turn]


class LeastLoaded(Router):
    """By the requests in flight. Of equals, the first."""

    sees_load = True

    def pick(self, request: Replayed, replicas: list[Replica], now_s: float) -> Replica:
        chosen = replicas[0]
        least = chosen.load(now_s)
        for replica in replicas:
            load = replica.load(now_s)
            if load < least:
                chosen, least = replica, load
        return chosen


class PrefixAware(RoundRobin):
    """Of the replicas that are not overloaded, the one whose cache holds the longest prefix, and then by load.

    A replica may be the busier, the more of the prompt it saves. Or else a system prompt would draw every newcomer.
    Equals take turns, so that new prefixes fill every cache.
    """

    sees_load, needs = True, "prefixes"

    def pick(self, request: Replayed, replicas: list[Replica], now_s: float) -> Replica:
        chosen = RoundRobin.pick(self, request, replicas, now_s)
        least = chosen.load(now_s)
        for step in range(len(replicas)):
            replica = replicas[(self._turn + step) % len(replicas)]
            load = replica.load(now_s)
            if load < least:
                chosen, least = replica, load
        if not request.prefix:
            return chosen
        chosen_load = least
        idlest_has = longest = _held_tokens(chosen, request)
        tolerated = (OVERLOAD_RATIO - 1) * least + OVERLOAD_REQUESTS
        for replica in replicas:
            load = replica.load(now_s)
            if load <= least + tolerated:
                cached = _held_tokens(replica, request)
                is_worth_it = (load - least) * request.prompt_tokens <= tolerated * (cached - idlest_has)
                if is_worth_it and (cached > longest or (cached == longest and load < chosen_load)):
                    chosen, chosen_load, longest = replica, load, cached
        return chosen


def _held_tokens(replica: Replica, request: Replayed) -> int:
    return max(replica.cached_tokens(request), replica.offloaded_tokens(request))
