"""An autoscaler's policy, with every default resolved."""

from typing import NamedTuple

from inferlab.serving.hpa import Behavior

HOUR_S, DAY_HOURS = 3600.0, 24


class Scaling(NamedTuple):
    """It counts pods."""

    metric: str
    target: float
    behavior: Behavior
    start_replicas: int
    cold_start_s: float = 180
    scrape_s: float = 15
    sync_s: float = 15
    hourly_minimums: tuple[int, ...] = ()
    """For each hour of the day, from midnight."""
    start_hour: float = 0
    hour_s: float = HOUR_S
    """Less where a replay stands for a longer one."""
    replicas_a_pod: int = 1
    """Data-parallel ranks that do not step together are replayed as replicas."""

    def scheduled_minimum(self, now_s: float) -> int:
        if not self.hourly_minimums:
            return 0
        return self.hourly_minimums[int(self.start_hour + now_s / self.hour_s) % DAY_HOURS]
