"""llm-d's endpoint picker: the replica with the highest weighted sum of its scorers, and of equals any."""

from inferlab.serving.gauges import Gauges
from inferlab.serving.replica import Replica
from inferlab.serving.request import Replayed
from inferlab.serving.routers import Router
from inferlab.serving.server import SimulatedServer
from inferlab.serving.span_index import SpanIndex

METRICS_AGE_S = 0.05
INDEX_TOKENS, MOST_MATCHED_TOKENS = 31_250 * 64, 131_072
EQUAL = 1e-9


class LlmDLoad(Router):
    """Its queue and KV cache scorers alone."""

    sees_load = True

    def __init__(self, server: SimulatedServer) -> None:
        Router.__init__(self, server)
        self._prefix_weight, self._queue_weight, self._kv_weight = server.llm_d_weights
        self._gauges: list[Gauges] = []

    def meets(self, replica: Replica) -> None:
        self._gauges.append(replica.gauges(METRICS_AGE_S))

    def matched_tokens(self, request: Replayed, replica: Replica) -> int:
        return 0

    def pick(self, request: Replayed, replicas: list[Replica], now_s: float) -> Replica:
        shortest = longest = -1
        for replica in replicas:
            replica.advance(now_s)
            seen = self._gauges[replica.index].read(now_s)
            shortest = seen.waiting if shortest < 0 else min(shortest, seen.waiting)
            longest = max(longest, seen.waiting)
        chosen, best, equals = replicas[0], -1.0, 0
        matchable = min(request.prompt_tokens, MOST_MATCHED_TOKENS)
        for replica in replicas:
            seen = self._gauges[replica.index].read(now_s)
            queue = 1.0 * (longest - seen.waiting) / (longest - shortest) if longest > shortest else 1.0
            prefix = 1.0 * min(self.matched_tokens(request, replica), matchable) / matchable
            score = (
                self._prefix_weight * prefix
                + self._queue_weight * queue
                + self._kv_weight * (1 - seen.kv_usage)
            )
            if score > best + EQUAL:
                chosen, best, equals = replica, score, 1
            elif score > best - EQUAL:
                equals += 1
                if self._draw() * equals < 1:
                    chosen = replica
        return chosen


class LlmD(LlmDLoad):
    """Its default: it guesses each cache from what it has routed, and knows nothing of evictions."""

    needs = "prefixes"

    def __init__(self, server: SimulatedServer) -> None:
        LlmDLoad.__init__(self, server)
        self._indexes: list[SpanIndex] = []

    def meets(self, replica: Replica) -> None:
        LlmDLoad.meets(self, replica)
        self._indexes.append(SpanIndex(INDEX_TOKENS))

    def matched_tokens(self, request: Replayed, replica: Replica) -> int:
        return self._indexes[replica.index].match(request)

    def pick(self, request: Replayed, replicas: list[Replica], now_s: float) -> Replica:
        chosen = LlmDLoad.pick(self, request, replicas, now_s)
        self._indexes[chosen.index].add(request, min(request.prompt_tokens, MOST_MATCHED_TOKENS))
        return chosen


class LlmDPrecise(LlmDLoad):
    """Its index follows the engines' KV events, so it knows a prefix only once that has been scheduled."""

    needs = "prefixes"

    def matched_tokens(self, request: Replayed, replica: Replica) -> int:
        return max(replica.cached_tokens(request), replica.offloaded_tokens(request))
