"""A kernel's time from the device's peaks: a bound on every table, and an estimate where there is none."""

import numpy as np
from numpy.typing import ArrayLike

from inferlab.architecture.gpus import Gpu
from inferlab.timings.catalog.curve import Array

# About what the catalog's kernels reach on its GPUs.
LAUNCH_MS, MEMORY_SHARE, PRODUCT_SHARE, ATTENTION_SHARE = 0.006, 0.85, 0.7, 0.5
FROM_PEAKS = "estimated from the GPU's peaks"


def least_ms(gpu: Gpu, read_bytes: ArrayLike) -> Array:
    """A kernel that is timed alone may find its operands in the L2 cache. In a model's step it does not."""
    result: Array = np.asarray(read_bytes, dtype=float) / gpu.bandwidth_gb_per_s / 1e6
    return result


def work_ms(
    gpu: Gpu, flops: ArrayLike, read_bytes: ArrayLike, precision: str = "bf16", share: float = PRODUCT_SHARE
) -> Array:
    """Without the launch. Near the ridge neither limit hides the other wholly."""
    peak = gpu.peak_tflop_per_s(precision) or gpu.tflop_per_s
    computing_ms = np.asarray(flops, dtype=float) / (share * peak * 1e9)
    result: Array = np.hypot(computing_ms, least_ms(gpu, read_bytes) / MEMORY_SHARE)
    return result


def rescaled(times: Array, ratio: ArrayLike, launch_ms: float = LAUNCH_MS) -> Array:
    """The same launch, and that many times the work."""
    launch = np.minimum(times, launch_ms)
    result: Array = launch + (times - launch) * np.asarray(ratio, dtype=float)
    return result
