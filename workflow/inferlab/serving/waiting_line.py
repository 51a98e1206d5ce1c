"""Requests that wait in order. Compiled, it is several times as quick as a deque."""

from inferlab.serving.request import Request

LEAST_DROPPED = 64


class WaitingLine:
    def __init__(self) -> None:
        self._requests: list[Request | None] = []
        self._gone = 0
        """The places at the front that are empty."""
        self.count = 0

    def at(self, place: int) -> Request:
        return self._requests[self._gone + place]  # type: ignore[return-value]

    def append(self, request: Request) -> None:
        self._requests.append(request)
        self.count += 1

    def insert(self, place: int, request: Request) -> None:
        if place == 0 and self._gone:
            self._gone -= 1
            self._requests[self._gone] = request
        else:
            self._requests.insert(self._gone + place, request)
        self.count += 1

    def take_first(self) -> Request:
        request = self.at(0)
        self._requests[self._gone] = None
        self._gone += 1
        self.count -= 1
        if self._gone > LEAST_DROPPED + self.count:
            del self._requests[: self._gone]
            self._gone = 0
        return request

    def remove(self, request: Request) -> None:
        self._requests.remove(request)
        self.count -= 1
