"""sglang-router's `cache_aware` policy (`src/policies/cache_aware.rs` in 0.3.2)."""

from inferlab.serving.replica import Replica
from inferlab.serving.request import Replayed
from inferlab.serving.routers import LeastLoaded
from inferlab.serving.server import SimulatedServer
from inferlab.serving.span_index import SpanIndex

IMBALANCE_REQUESTS, IMBALANCE_RATIO, LEAST_MATCH = 64, 1.5, 0.3
TREE_TOKENS = 2**26 // 4  # of each worker, at four characters a token


class CacheAware(LeastLoaded):
    """It knows the text that it has routed and its own requests in flight. A prefix stays with its first worker."""

    needs = "prefixes"

    def __init__(self, server: SimulatedServer) -> None:
        LeastLoaded.__init__(self, server)
        self._tree = SpanIndex(TREE_TOKENS * server.replicas)

    def pick(self, request: Replayed, replicas: list[Replica], now_s: float) -> Replica:
        chosen = LeastLoaded.pick(self, request, replicas, now_s)
        least = most = chosen.load(now_s)
        for replica in replicas:
            most = max(most, replica.load(now_s))
        is_imbalanced = most - least > IMBALANCE_REQUESTS and most > IMBALANCE_RATIO * least
        if not is_imbalanced and self._tree.match(request) > LEAST_MATCH * request.prompt_tokens:
            for replica in replicas:
                if replica.index == self._tree.owner:
                    chosen = replica
        self._tree.add(request, request.prompt_tokens, chosen.index)
        return chosen
