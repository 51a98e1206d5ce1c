"""A machine's change of speed between a profile and a measurement that checks it, as the fixed probes saw it."""

import math
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

# A measurement is taken again beyond this ratio to the profile's speed, either way.
RETAKE_RATIO = 1.15
WAIT_S, READINGS_A_POLL = 10, 5


class ProfileSpeed(NamedTuple):
    """The probes' usual times while the cost model's operators were timed."""

    probe_ms: float
    drift_probe_ms: float
    """NaN for a profile of the first release."""

    @classmethod
    def of(cls, profiled: pd.DataFrame) -> "ProfileSpeed":
        """From a profile's `dense_samples`. Only the attempts that the cost model rests on count."""
        visits = profiled.drop_duplicates(["point", "visit", "attempt"])
        calmest = visits.sort_values("probe_ms").drop_duplicates(["point", "visit"])
        return cls(*calmest[list(cls._fields)].astype(float).median())

    def is_known(self) -> bool:
        """The product alone is no stand-in: after a whole step it finds colder caches than after an operator."""
        return not math.isnan(self.drift_probe_ms)

    def slowdown(self, drift_probe_ms: float) -> float:
        """How many times as long as in the profile the probe took. It is below 1 on a faster machine."""
        return drift_probe_ms / self.drift_probe_ms

    def comes_back(self, drift_probe: Callable[[], float], slowdown: float) -> bool:
        """Wait briefly for that slowdown to end. If it does not, another attempt would be no better."""
        for second in range(WAIT_S + 1):
            if second:
                time.sleep(1)
            now = statistics.median(self.slowdown(drift_probe()) for _ in range(READINGS_A_POLL))
            # Only the side that it drifted to is judged, since an idle machine may run the probe faster.
            if (now if slowdown > 1 else 1 / now) <= RETAKE_RATIO:
                return True
        return False


def drift_ratio(slowdown: float) -> float:
    """At least 1, whether the machine was slower or faster."""
    return max(slowdown, 1 / slowdown)
