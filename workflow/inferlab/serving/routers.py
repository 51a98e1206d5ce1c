"""Which replica gets a request. A new router is a class here, and its name in the setting `routing`."""

import random

from inferlab.serving.replica import Replica
from inferlab.serving.request import Replayed

# A replica is overloaded with this many times the least loaded one's requests, and this many more.
OVERLOAD_RATIO, OVERLOAD_REQUESTS = 1.5, 8


class Router:
    sees_load = False
    """Whether it would steer around a replica that falls behind."""

    def __init__(self, seed: int) -> None:
        self._draw = random.Random(seed).random

    def pick(self, request: Replayed, replicas: list[Replica], now_s: float) -> Replica:
        raise NotImplementedError


class RandomRouter(Router):
    """As a Kubernetes service does."""

    def pick(self, request: Replayed, replicas: list[Replica], now_s: float) -> Replica:
        draw = self._draw()
        return replicas[int(draw * len(replicas))]


class RoundRobin(Router):
    def __init__(self, seed: int) -> None:
        Router.__init__(self, seed)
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


class PrefixAware(LeastLoaded):
    """Of the replicas that are not overloaded, the one whose cache holds the longest prefix, and then by load."""

    def pick(self, request: Replayed, replicas: list[Replica], now_s: float) -> Replica:
        chosen = LeastLoaded.pick(self, request, replicas, now_s)
        if not request.prefix:
            return chosen
        chosen_load, longest = chosen.load(now_s), chosen.cached_tokens(request)
        most_load = OVERLOAD_RATIO * chosen_load + OVERLOAD_REQUESTS
        for replica in replicas:
            load = replica.load(now_s)
            if load <= most_load:
                cached = replica.cached_tokens(request)
                if cached > longest or (cached == longest and load < chosen_load):
                    chosen, chosen_load, longest = replica, load, cached
        return chosen


ROUTERS: dict[str, type[Router]] = {
    "random": RandomRouter,
    "round_robin": RoundRobin,
    "least_loaded": LeastLoaded,
    "prefix_aware": PrefixAware,
}
