"""How Kubernetes' horizontal pod autoscaler decides, for metrics with an `AverageValue` target, as KEDA's are."""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple


class RateLimit(NamedTuple):
    """The most that may change in a period: the larger of a number of pods and a share of those there were."""

    pods: int
    pct: int
    period_s: float


class Behavior(NamedTuple):
    """The defaults are Kubernetes' own."""

    min_replicas: int
    max_replicas: int
    tolerance: float = 0.1
    up_window_s: float = 0
    down_window_s: float = 300
    up_limit: RateLimit = RateLimit(4, 100, 15)
    down_limit: RateLimit = RateLimit(0, 100, 15)


class Trigger(NamedTuple):
    value: float
    """Of the whole fleet."""
    target: float
    """For each replica."""


class Hpa:
    def __init__(self, behavior: Behavior, replicas: int) -> None:
        self._behavior = behavior
        self.replicas = replicas
        """Those that are starting count, and those that are draining do not."""
        self._wishes = deque([(0.0, replicas)])
        self._changes: deque[tuple[float, int]] = deque()

    def sync(self, now_s: float, triggers: Sequence[Trigger]) -> int:
        """The replicas that it asks for."""
        own = self._behavior
        _forget(self._wishes, now_s - max(own.up_window_s, own.down_window_s))
        _forget(self._changes, now_s - max(own.up_limit.period_s, own.down_limit.period_s))
        wanted = self._stabilised(now_s, max(map(self._wish, triggers)))
        if wanted > self.replicas:
            wanted = min(wanted, self._most(now_s), own.max_replicas)
        else:
            wanted = max(wanted, self._fewest(now_s), own.min_replicas)
        if wanted != self.replicas:
            self._changes.append((now_s, wanted - self.replicas))
            self.replicas = wanted
        return wanted

    def _wish(self, trigger: Trigger) -> int:
        ratio, tolerance = trigger.value / (trigger.target * self.replicas), self._behavior.tolerance
        if 1 - tolerance <= ratio <= 1 + tolerance:
            return self.replicas
        return math.ceil(trigger.value / trigger.target)

    def _stabilised(self, now_s: float, wish: int) -> int:
        """It grows to the lowest wish of one window, and shrinks to the highest of the other."""
        own = self._behavior
        lowest = min([wish, *_since(self._wishes, now_s - own.up_window_s)])
        highest = max([wish, *_since(self._wishes, now_s - own.down_window_s)])
        self._wishes.append((now_s, wish))
        return min(max(self.replicas, lowest), highest)

    def _before(self, now_s: float, limit: RateLimit) -> int:
        return self.replicas - sum(_since(self._changes, now_s - limit.period_s))

    def _most(self, now_s: float) -> int:
        before = self._before(now_s, limit := self._behavior.up_limit)
        return max(self.replicas, before + limit.pods, math.ceil(before * (1 + limit.pct / 100)))

    def _fewest(self, now_s: float) -> int:
        before = self._before(now_s, limit := self._behavior.down_limit)
        return min(self.replicas, before - limit.pods, int(before * (1 - limit.pct / 100)))


def _since(history: deque[tuple[float, int]], moment_s: float) -> list[int]:
    return [value for time_s, value in history if time_s > moment_s]


def _forget(history: deque[tuple[float, int]], moment_s: float) -> None:
    while history and history[0][0] <= moment_s:
        history.popleft()
