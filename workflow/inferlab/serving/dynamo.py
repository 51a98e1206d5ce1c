"""Dynamo's KV router: the replica with the least prefill to do, this prompt's included, plus active KV cache.

It knows the caches from the engines' KV events, and the load from its own requests: each is prefill until its first
token, and its prompt is active until its end. Requests that share a prefix count it once.
"""

from collections import deque
from collections.abc import Hashable

from inferlab.serving.replica import Replica
from inferlab.serving.request import Replayed
from inferlab.serving.routers import Router
from inferlab.serving.server import SimulatedServer

HOST_CREDIT = 0.75


class Books:
    """What the router has sent to one replica."""

    def __init__(self, replica: Replica) -> None:
        self.replica, self._ended = replica, replica.end_log()
        self._prefilling: deque[tuple[Replayed, int]] = deque()
        self._users: dict[Hashable, int] = {}
        self.prefill_tokens = self.active_tokens = 0

    def update(self, now_s: float) -> None:
        self.replica.advance(now_s)
        while self._prefilling and self._prefilling[0][0].first_token_s <= now_s:
            self.prefill_tokens -= self._prefilling.popleft()[1]
        while self._ended and self._ended[0].ended_s <= now_s:
            self.active_tokens -= self._count(self._ended.pop(0), -1)

    def new_tokens(self, request: Replayed) -> int:
        """Of its prompt, those that no active request has."""
        shared = 0
        for index in range(len(request.prefix)):
            end = request.prefix_ends[index]
            if end > request.prompt_tokens or request.prefix[index] not in self._users:
                break
            shared = end
        return request.prompt_tokens - shared

    def add(self, request: Replayed, prefill_tokens: int) -> None:
        self._prefilling.append((request, prefill_tokens))
        self.prefill_tokens += prefill_tokens
        self.active_tokens += self._count(request, 1)

    def _count(self, request: Replayed, change: int) -> int:
        """It returns the tokens that this request alone has."""
        shared = 0
        for index in range(len(request.prefix)):
            key, end = request.prefix[index], request.prefix_ends[index]
            if end > request.prompt_tokens:
                break
            before = self._users.pop(key, 0)
            if before + change:
                self._users[key] = before + change
                shared = end if before else shared
        return request.prompt_tokens - shared


class DynamoKv(Router):
    sees_load, needs = True, "prefixes"

    def __init__(self, server: SimulatedServer) -> None:
        Router.__init__(self, server)
        self._books: list[Books] = []

    def meets(self, replica: Replica) -> None:
        self._books.append(Books(replica))

    def pick(self, request: Replayed, replicas: list[Replica], now_s: float) -> Replica:
        chosen, chosen_prefill, least, equals = replicas[0], 0, -1, 0
        for replica in replicas:
            books = self._books[replica.index]
            books.update(now_s)
            prefill = 0
            if not request.is_prefilled_elsewhere:
                cached = replica.cached_tokens(request)
                credit = int(HOST_CREDIT * max(0, replica.offloaded_tokens(request) - cached))
                prefill = request.prompt_tokens - cached - credit
            cost = books.prefill_tokens + prefill + books.active_tokens + books.new_tokens(request)
            if least < 0 or cost < least:
                chosen, chosen_prefill, least, equals = replica, prefill, cost, 1
            elif cost == least:
                equals += 1
                if self._draw() * equals < 1:
                    chosen, chosen_prefill = replica, prefill
        self._books[chosen.index].add(request, chosen_prefill)
        return chosen
