"""Matrix products by their shape and precision."""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from inferlab.architecture.gpus import Gpu
from inferlab.architecture.operators import ACTIVATION_BYTES
from inferlab.architecture.precision import SCHEMES, family_of
from inferlab.timings.catalog.ceilings import FROM_PEAKS, LAUNCH_MS, least_ms, rescaled, work_ms
from inferlab.timings.catalog.curve import Array, Timed, extended, neighbours
from inferlab.timings.catalog.files import grouped, kernel_table
from inferlab.timings.catalog.support import computed_in, is_widened, weight_only_estimate

# The tables' own sizes, which lie on both sides of the tiles' edges.
_EDGES = np.array([*range(32, 128, 16), *range(128, 256, 32), *range(256, 4353, 256)])
TOKENS = np.unique([*range(1, 18), *_EDGES, *(_EDGES + 1), 6144, 8192, 12288, 16384, 32768]).astype(float)
# A shape this little past a table's edge is as good as timed.
NEAR = 1.05
TINY_WEIGHTS = 2**20  # a product with so few takes no longer than its launch
LAUNCHES_TO_SHOW = 2


class BlockScales(NamedTuple):
    """FP8 products with block scales were timed without CUDA graphs, so only the long ones show their own time.

    Both fields are at each of `TOKENS`.
    """

    shown_ms: Array
    """From this time in plain FP8 on, the launch hides nothing."""
    slowdown: Array
    """Against plain FP8, among those products. It stands for the shorter ones, where scales can only add work."""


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
def _block_scales(gpu: Gpu) -> BlockScales | None:
    """None where too few such products were timed."""
    plain, blocks = _shapes(gpu, "fp8"), _shapes(gpu, "fp8_block")
    shapes = [shape for shape in blocks if shape in plain]
    if len(shapes) <= len(plain) / 2:
        return None
    tiny = [n * k <= TINY_WEIGHTS for n, k in shapes]
    plain_ms, block_ms = (
        np.array([extended(TOKENS, *each[shape]) for shape in shapes]) for each in (plain, blocks)
    )
    shown_ms = LAUNCHES_TO_SHOW * np.median(block_ms[tiny], axis=0)
    ratios = np.ma.median(np.ma.masked_where(plain_ms < shown_ms, block_ms / plain_ms), axis=0)
    return BlockScales(shown_ms, np.maximum(ratios.filled(np.ma.median(ratios)), 1))


def _with_block_scales(gpu: Gpu, inputs: int, outputs: int, plain: Timed) -> Timed:
    scales = _block_scales(gpu)
    if not scales or not (own := _from_table(gpu, inputs, outputs, "fp8_block")):
        return plain._replace(estimate="that of plain FP8, since block scales were not timed")
    return plain._replace(ms=np.where(plain.ms >= scales.shown_ms, own.ms, scales.slowdown * plain.ms))


def has_static_scales(gpu: Gpu) -> bool:
    """TensorRT-LLM's FP8 and NVFP4 products were timed with a search for the activations' scale. The checkpoints that
    it serves state that scale."""
    return gpu.kernels == "trtllm"


def _scaled_from_bf16(gpu: Gpu, inputs: int, outputs: int, precision: str, bits: float) -> Array | None:
    if not (wide := _from_table(gpu, inputs, outputs, "bf16")):
        return None
    own_ms = _work_ms(gpu, inputs, outputs, computed_in(gpu, precision), bits)
    return rescaled(wide.ms, own_ms / _work_ms(gpu, inputs, outputs, "bf16", 16))


def _without_the_search(gpu: Gpu, inputs: int, outputs: int, precision: str, timed: Timed) -> Timed:
    """A difference of two timings can come out too small, so it is no quicker than BF16's, scaled."""
    searches = grouped(kernel_table(gpu, "computescale"), ["k"], ["m", "latency"])
    least = _scaled_from_bf16(gpu, inputs, outputs, precision, SCHEMES[precision].bits)
    if not searches or least is None:
        return timed
    widths = neighbours(inputs, [width for (width,) in searches])
    search_ms = sum(weight * extended(TOKENS, *searches[width,]) for width, weight in widths)
    return timed._replace(ms=np.maximum(timed.ms - search_ms, np.minimum(least, timed.ms)))


def _timed(gpu: Gpu, inputs: int, outputs: int, precision: str) -> Timed | None:
    family = family_of(precision)
    if family not in SCHEMES or is_widened(gpu, precision):
        return None
    timed = _from_table(gpu, inputs, outputs, family)
    if timed and family in ("fp8", "nvfp4") and has_static_scales(gpu):
        if precision == "fp8_block":  # which need no search
            return _from_table(gpu, inputs, outputs, precision)
        return _without_the_search(gpu, inputs, outputs, family, timed)
    return _with_block_scales(gpu, inputs, outputs, timed) if timed and precision == "fp8_block" else timed


@cache
def product_ms(gpu: Gpu, inputs: int, outputs: int, precision: str, bits: float) -> Timed:
    """At each of `TOKENS`."""
    own_ms = _work_ms(gpu, inputs, outputs, computed_in(gpu, precision), bits)
    timed = _timed(gpu, inputs, outputs, precision)
    if timed is None and (scaled := _scaled_from_bf16(gpu, inputs, outputs, precision, bits)) is not None:
        timed = Timed(scaled, f"scaled from BF16 to {precision}, which was not timed")
    timed = timed or Timed(LAUNCH_MS + own_ms, FROM_PEAKS)
    estimate = weight_only_estimate(precision) if is_widened(gpu, precision) else timed.estimate
    return Timed(np.maximum(timed.ms, least_ms(gpu, inputs * outputs * bits / 8)), estimate)
