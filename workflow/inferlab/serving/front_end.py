"""A replica's API server, which tokenises each request before the scheduler sees it, and streams the answers."""

import math

from inferlab.serving.request import Replayed
from inferlab.serving.server import SimulatedServer
from inferlab.serving.waiting_line import WaitingLine

NEVER_S = math.inf


class ApiServer:
    def __init__(self, server: SimulatedServer) -> None:
        """vLLM starts a process for each data-parallel rank."""
        self._request_ms, self._prompt_token_us = server.request_ms, server.prompt_token_us
        self._output_token_s = server.output_token_us / 1e6 / server.ranks
        self._free_s = [0.0] * server.ranks
        self._requests = WaitingLine()
        self.next_ready_s = NEVER_S
        self.streamed_s = 0.0
        """When the clients have the last step's tokens."""

    def receive(self, request: Replayed, now_s: float) -> None:
        process = 0 if len(self._free_s) == 1 else self._free_s.index(min(self._free_s))
        free_s = self._free_s[process]
        done_s = max(free_s, now_s) + request.prompt_tokens * self._prompt_token_us / 1e6
        self._free_s[process] = done_s
        request.ready_s = done_s + self._request_ms / 1e3
        place = self._requests.count
        while place and self._at(place - 1).ready_s > request.ready_s:  # another process has a longer prompt
            place -= 1
        if place == self._requests.count:
            self._requests.append(request)
        else:
            self._requests.insert(place, request)
        self.next_ready_s = min(self.next_ready_s, request.ready_s)

    def hand_over(self) -> Replayed:
        """The request that is ready at `next_ready_s`."""
        request = self._at(0)
        self._requests.take_first()
        self.next_ready_s = self._at(0).ready_s if self._requests.count else NEVER_S
        return request

    def stream(self, tokens: int, now_s: float) -> None:
        """Those of a step. No backlog grows: a server that falls behind sends several of an answer's tokens at once."""
        self.streamed_s = max(self.streamed_s, now_s + tokens * self._output_token_s)

    def _at(self, place: int) -> Replayed:
        return self._requests.at(place)  # type: ignore[return-value]
