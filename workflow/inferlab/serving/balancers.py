"""How an engine chooses between its own data-parallel ranks."""

from inferlab.serving.gauges import Gauges, Reading

REFRESH_S = 0.1  # of vLLM's coordinator
WAITING_WEIGHT, FULL_CACHE_WEIGHT, ROOMY_USAGE = 4, 6.0, 0.5


class Balancer:
    """SGLang's: in turn."""

    def __init__(self) -> None:
        self._picks = 0

    def pick(self, gauges: list[Gauges], in_flight: list[int], now_s: float) -> int:
        self._picks += 1
        return (self._picks - 1) % len(gauges)


class FewestInFlight(Balancer):
    """TensorRT-LLM's."""

    def pick(self, gauges: list[Gauges], in_flight: list[int], now_s: float) -> int:
        return in_flight.index(min(in_flight))


class VllmBalancer(Balancer):
    """`DPLBAsyncMPClient` in `v1/engine/core_client.py`, up to 0.24.

    Each rank has an API server, and these take requests in turn. Each knows the counts of the last refresh and its own
    picks since, which it takes for every server's. Of equal ranks it takes the first from its own.
    """

    def __init__(self) -> None:
        Balancer.__init__(self)
        self._picked: dict[int, int] = {}
        """By server and rank."""
        self._next_refresh_s = 0.0

    def pick(self, gauges: list[Gauges], in_flight: list[int], now_s: float) -> int:
        if now_s >= self._next_refresh_s:
            self._next_refresh_s = (now_s // REFRESH_S + 1) * REFRESH_S
            self._picked.clear()
        count = len(gauges)
        server, chosen, least = self._picks % count, -1, 0.0
        first = server + self._rotation(count)
        for step in range(count):
            place = (first + step) % count
            own = gauges[place].read(now_s)
            picked = self._picked.get(server * count + place, 0)
            burden = self._burden(own, own.waiting + count * picked, in_flight[place])
            if chosen < 0 or burden < least:
                chosen, least = place, burden
        self._picked[server * count + chosen] = self._picked.get(server * count + chosen, 0) + 1
        self._picks += 1
        return chosen

    def _rotation(self, count: int) -> int:
        return 0

    def _burden(self, seen: Reading, waiting: int, in_flight: int) -> float:
        return WAITING_WEIGHT * waiting + seen.running


class RotatingVllmBalancer(VllmBalancer):
    """From 0.25, a server starts one rank further with each request."""

    def _rotation(self, count: int) -> int:
        return self._picks // count


class CacheMindedVllmBalancer(RotatingVllmBalancer):
    """From 0.27. A server's own requests in flight stand for every server's, so all are counted here."""

    def _burden(self, seen: Reading, waiting: int, in_flight: int) -> float:
        crowding = FULL_CACHE_WEIGHT * waiting * max(0.0, seen.kv_usage - ROOMY_USAGE)
        return max(in_flight, waiting + seen.running) + crowding


BALANCERS: dict[str, type[Balancer]] = {
    "in_turn": Balancer,
    "fewest_in_flight": FewestInFlight,
    "vllm": VllmBalancer,
    "vllm_rotating": RotatingVllmBalancer,
    "vllm_cache_minded": CacheMindedVllmBalancer,
}
