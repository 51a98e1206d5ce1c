"""Matrix products by their shape and precision."""

from functools import cache
from itertools import product

import numpy as np

from inferlab.architecture.gpus import Gpu
from inferlab.architecture.operators import ACTIVATION_BYTES
from inferlab.architecture.precision import SCHEMES, family_of
from inferlab.timings.catalog.ceilings import FROM_PEAKS, LAUNCH_MS, least_ms, rescaled, work_ms
from inferlab.timings.catalog.curve import Array, Timed, extended, neighbours
from inferlab.timings.catalog.files import grouped, kernel_table

# The tables' own sizes, which lie on both sides of the tiles' edges.
_EDGES = np.array([*range(32, 128, 16), *range(128, 256, 32), *range(256, 4353, 256)])
TOKENS = np.unique([*range(1, 18), *_EDGES, *(_EDGES + 1), 6144, 8192, 12288, 16384, 32768]).astype(float)
# A shape this little past a table's edge is as good as timed.
NEAR = 1.05


@cache
def _shapes(gpu: Gpu, dtype: str) -> dict[tuple[int, int], Array]:
    """By outputs and inputs, the rows and their times."""
    table = kernel_table(gpu, "gemm")
    return grouped(table[table["gemm_dtype"] == dtype], ["n", "k"], ["m", "latency"])


def _work_ms(gpu: Gpu, inputs: int, outputs: int, precision: str, bits: float) -> Array:
    read = inputs * outputs * bits / 8 + TOKENS * (inputs + outputs) * ACTIVATION_BYTES
    return work_ms(gpu, 2 * TOKENS * inputs * outputs, read, precision)


def _from_table(gpu: Gpu, inputs: int, outputs: int, precision: str) -> Timed | None:
    shapes = _shapes(gpu, "bfloat16" if precision == "bf16" else precision)
    if not shapes:
        return None
    timed_outputs, timed_inputs = np.array(list(shapes)).T
    corners = {
        (n, k): n_weight * k_weight
        for (n, n_weight), (k, k_weight) in product(
            neighbours(outputs, timed_outputs), neighbours(inputs, timed_inputs)
        )
    }
    is_inside = outputs <= NEAR * timed_outputs.max() and inputs <= NEAR * timed_inputs.max()
    if not corners.keys() <= shapes.keys():
        distances = np.abs(np.log(timed_outputs / outputs)) + np.abs(np.log(timed_inputs / inputs))
        corners, is_inside = {list(shapes)[distances.argmin()]: 1}, False
    bits, times = SCHEMES[precision].bits, np.zeros(len(TOKENS))
    own_ms = _work_ms(gpu, inputs, outputs, precision, bits)
    for (n, k), weight in corners.items():
        timed = extended(TOKENS, *shapes[n, k])
        times += weight * rescaled(timed, own_ms / _work_ms(gpu, k, n, precision, bits))
    return Timed(times, None if is_inside else "scaled from the nearest shape that was timed")


@cache
def product_ms(gpu: Gpu, inputs: int, outputs: int, precision: str, bits: float) -> Timed:
    """At each of `TOKENS`.

    Products of FP8 blocks were timed without CUDA graphs, which hides their time below a thousand rows behind
    the launch. Above it they take about what plain FP8 does, so that table stands for both.
    """
    precision = family_of(precision)
    own_ms = _work_ms(gpu, inputs, outputs, precision, bits)
    timed = _from_table(gpu, inputs, outputs, precision) if precision in SCHEMES else None
    if timed is None and (wide := _from_table(gpu, inputs, outputs, "bf16")):
        ratio = own_ms / _work_ms(gpu, inputs, outputs, "bf16", 16)
        timed = Timed(rescaled(wide.ms, ratio), f"scaled from BF16 to {precision}, which was not timed")
    timed = timed or Timed(LAUNCH_MS + own_ms, FROM_PEAKS)
    return timed._replace(ms=np.maximum(timed.ms, least_ms(gpu, inputs * outputs * bits / 8)))
