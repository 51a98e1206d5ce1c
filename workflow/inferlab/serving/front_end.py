"""A replica's API server, which tokenises each request before the scheduler sees it."""

import math
from bisect import insort
from collections import deque
from operator import attrgetter

from inferlab.serving.request import Replayed

NEVER_S = math.inf


class ApiServer:
    def __init__(self, request_ms: float, prompt_token_us: float, processes: int) -> None:
        """vLLM starts a process for each data-parallel rank."""
        self._request_ms, self._prompt_token_us = request_ms, prompt_token_us
        self._free_s = [0.0] * processes
        self._requests: deque[Replayed] = deque()
        self._last_ready_s = 0.0
        self.next_ready_s = NEVER_S

    def receive(self, request: Replayed, now_s: float) -> None:
        process = 0 if len(self._free_s) == 1 else self._free_s.index(min(self._free_s))
        free_s = self._free_s[process]
        done_s = max(free_s, now_s) + request.prompt_tokens * self._prompt_token_us / 1e6
        self._free_s[process] = done_s
        request.ready_s = done_s + self._request_ms / 1e3
        if request.ready_s >= self._last_ready_s:
            self._requests.append(request)
            self._last_ready_s = request.ready_s
        else:
            insort(self._requests, request, key=attrgetter("ready_s"))
        self.next_ready_s = min(self.next_ready_s, request.ready_s)

    def hand_over(self) -> Replayed:
        """The request that is ready at `next_ready_s`."""
        request = self._requests.popleft()
        self.next_ready_s = NEVER_S
        if len(self._requests):
            following = self._requests[0]
            self.next_ready_s = following.ready_s
        return request
