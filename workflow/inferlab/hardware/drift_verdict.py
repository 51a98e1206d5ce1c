"""Whether an error belongs to the machine's change of speed or to the latency model, and what to do about it."""

import math
from collections.abc import Callable

from inferlab.hardware.drift import RETAKE_RATIO, drift_ratio

NOTABLE_SLOWDOWN_PCT, NOTABLE_ERROR_PCT = 8, 10


def is_notable(slowdown_pct: float) -> bool:
    return abs(slowdown_pct) > NOTABLE_SLOWDOWN_PCT


def explains_error(slowdown_pct: float, error_pct: float, error_without_drift_pct: float) -> bool:
    """Whether a notable error is put on the machine, so that its measurement does not test the latency model.

    The probe tells a step's slowdown only roughly. So a drift for which a measurement is taken again need only
    point the error's way. A smaller one must account for half of the error, as a ratio.
    """
    if not is_notable(slowdown_pct) or not abs(error_pct) > NOTABLE_ERROR_PCT:
        return False
    if drift_ratio(1 + slowdown_pct / 100) > RETAKE_RATIO:
        return slowdown_pct * error_pct < 0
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
