"""Every router, by its name in the setting `routing`."""

from inferlab.serving.balancers import BALANCERS, REFRESH_S
from inferlab.serving.dynamo import DynamoKv
from inferlab.serving.gauges import Gauges
from inferlab.serving.llm_d import LlmD, LlmDLoad, LlmDPrecise
from inferlab.serving.production_stack import SessionHash
from inferlab.serving.replica import Replica
from inferlab.serving.request import Replayed
from inferlab.serving.routers import LeastLoaded, PrefixAware, RandomRouter, RoundRobin, Router
from inferlab.serving.server import SimulatedServer
from inferlab.serving.sglang_router import CacheAware


class EnginesOwn(Router):
    """The replicas are the data-parallel ranks of one server, which balances them."""

    sees_load = True

    def __init__(self, server: SimulatedServer) -> None:
        super().__init__(server)
        self._balancer = BALANCERS[server.balancing]()
        self._gauges: list[Gauges] = []

    def meets(self, replica: Replica) -> None:
        self._gauges.append(replica.gauges(REFRESH_S))

    def pick(self, request: Replayed, replicas: list[Replica], now_s: float) -> Replica:
        in_flight = [replica.load(now_s) for replica in replicas]
        return replicas[
            self._balancer.pick([self._gauges[each.index] for each in replicas], in_flight, now_s)
        ]


ROUTERS: dict[str, type[Router]] = {
    "random": RandomRouter,
    "round_robin": RoundRobin,
    "least_loaded": LeastLoaded,
    "prefix_aware": PrefixAware,
    "llm_d": LlmD,
    "llm_d_precise": LlmDPrecise,
    "llm_d_load": LlmDLoad,
    "cache_aware": CacheAware,
    "dynamo_kv": DynamoKv,
    "session": SessionHash,
    "vllm_balancer": EnginesOwn,
}
