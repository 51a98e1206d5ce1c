"""What happens next on the simulated clock."""

import heapq
import math
from collections.abc import Callable
from enum import IntEnum
from itertools import count


class Phase(IntEnum):
    """The order of events at one moment: a step that begins then sees the requests that arrive then."""

    REQUEST = 0
    STEP = 1


class EventQueue:
    def __init__(self) -> None:
        self._heap: list[tuple[float, Phase, int, Callable[[float], None]]] = []
        self._order = count()

    def at(self, time_s: float, action: Callable[[float], None], phase: Phase = Phase.REQUEST) -> None:
        heapq.heappush(self._heap, (time_s, phase, next(self._order), action))

    def next_s(self) -> float:
        return self._heap[0][0] if self._heap else math.inf

    def run(self) -> None:
        while self._heap:
            time_s, _, _, action = heapq.heappop(self._heap)
            action(time_s)
