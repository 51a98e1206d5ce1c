"""A kernel's time from the device's peaks: a bound on every table, and an estimate where there is none."""

import numpy as np
from numpy.typing import ArrayLike

from inferlab.architecture.gpus import Gpu
from inferlab.timings.catalog.curve import Array

# About what the catalog's kernels reach on its GPUs.
LAUNCH_MS, MEMORY_SHARE, PRODUCT_SHARE, ATTENTION_SHARE = 0.006, 0.85, 0.7, 0.5
# A GPU lowers its clock at its power limit, so the more that a peak asks of each watt, the less of it is reached.
# The shares above hold at the usual ratio. `tests/benchmarks/gpus.py fit` gives the exponent and the highest share.
USUAL_TFLOP_PER_J, POWER_EXPONENT, MOST_PRODUCT_SHARE = 1.4, 0.4, 0.87
FROM_PEAKS = "estimated from the GPU's peaks"


def least_ms(gpu: Gpu, read_bytes: ArrayLike) -> Array:
    """A kernel that is timed alone may find its operands in the L2 cache. In a model's step it does not."""
    result: Array = np.asarray(read_bytes, dtype=float) / gpu.bandwidth_gb_per_s / 1e6
    return result


def _power_factor(gpu: Gpu, peak: float) -> float:
    """A timed GPU's tables hold it already."""
    if gpu.has_timings:
        return 1
    power_w = gpu.power_w or gpu.tflop_per_s / USUAL_TFLOP_PER_J
    factor: float = (USUAL_TFLOP_PER_J * power_w / peak) ** POWER_EXPONENT
    return min(factor, MOST_PRODUCT_SHARE / PRODUCT_SHARE)


def power_hunger(gpu: Gpu, precision: str = "bf16") -> float:
    """Up to 1 at the usual ratio of peak to power. A GPU that asks less of each watt keeps more of its clock."""
    peak = gpu.peak_tflop_per_s(precision) or gpu.tflop_per_s
    return min(1, peak / gpu.power_w / USUAL_TFLOP_PER_J) if gpu.power_w else 1


def work_ms(
    gpu: Gpu, flops: ArrayLike, read_bytes: ArrayLike, precision: str = "bf16", share: float = PRODUCT_SHARE
) -> Array:
    """Without the launch. Near the ridge neither limit hides the other wholly."""
    peak = gpu.peak_tflop_per_s(precision) or gpu.tflop_per_s
    computing_ms = np.asarray(flops, dtype=float) / (share * _power_factor(gpu, peak) * peak * 1e9)
    result: Array = np.hypot(computing_ms, least_ms(gpu, read_bytes) / MEMORY_SHARE)
    return result


def rescaled(times: Array, ratio: ArrayLike, launch_ms: float = LAUNCH_MS) -> Array:
    """The same launch, and that many times the work."""
    launch = np.minimum(times, launch_ms)
    result: Array = launch + (times - launch) * np.asarray(ratio, dtype=float)
    return result
