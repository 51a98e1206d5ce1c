"""Whether an error belongs to the machine's change of speed or to the latency model, and what to do about it."""

import math
from collections.abc import Callable

NOTABLE_SLOWDOWN_PCT, NOTABLE_ERROR_PCT = 8, 10


def is_notable(slowdown_pct: float) -> bool:
    return abs(slowdown_pct) > NOTABLE_SLOWDOWN_PCT


def explains_error(slowdown_pct: float, error_pct: float, error_without_drift_pct: float) -> bool:
    """Whether allowing for the drift removes at least half of a notable error, as a ratio.

    The probe tells a step's slowdown only roughly, so it may well remove more than all of it.
    """
    if not is_notable(slowdown_pct) or not abs(error_pct) > NOTABLE_ERROR_PCT:
        return False
    return math.log1p(error_without_drift_pct / 100) / math.log1p(error_pct / 100) <= 0.5


def remedy(slowdown_pct: float, rule: str, as_code: Callable[[str], str] = str) -> str:
    """A clause that says what to measure again. `rule` took the measurement that drifted."""
    everything = as_code(f"--forcerun measure_attention measure_dense {rule}")
    if slowdown_pct < 0:
        return f"repeat the profile, which was taken while the machine was slow, with {everything}"
    return (
        f"repeat the measurement on an idle machine with {as_code(f'--forcerun {rule}')}, or, if the machine "
        f"stays this slow, the profile too with {everything}"
    )
