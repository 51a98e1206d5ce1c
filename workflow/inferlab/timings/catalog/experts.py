"""A layer's routed experts on one rank, by the tokens of all the ranks that share them."""

from functools import cache
from typing import NamedTuple

import numpy as np

from inferlab.architecture.gpus import HOPPER, Gpu
from inferlab.architecture.operators import ACTIVATION_BYTES
from inferlab.architecture.precision import SCHEMES, family_of
from inferlab.architecture.routing import experts_touched
from inferlab.timings.catalog.ceilings import FROM_PEAKS, LAUNCH_MS, rescaled, work_ms
from inferlab.timings.catalog.curve import Array, Timed, extended
from inferlab.timings.catalog.files import KEYS, grouped, kernel_table, with_borrowed_kernels
from inferlab.timings.catalog.products import TOKENS
from inferlab.timings.catalog.support import computed_in, is_widened, weight_only_estimate

ROUTING = "power_law_1.01"
PRECISIONS = {"bfloat16": "bf16", "int4_wo": "int4", "w4a16_mxfp4": "mxfp4"} | {
    name: name for name in ("fp8", "fp8_block", "nvfp4")
}
# On Blackwell, SGLang and TensorRT-LLM run MXFP4 experts with FP8 activations by default.
NARROW_MXFP4 = "w4a8_mxfp4_mxfp8"
WIDE_ACTIVATIONS = ("bf16", "int4", "mxfp4")
# Choosing and sorting the tokens, two products and the sum.
LAUNCHES_MS = 4 * LAUNCH_MS
EXPERT_SHARE = 0.5  # of the peak, since each expert gets few tokens


class ExpertLayer(NamedTuple):
    """In the order of the table's keys."""

    precision: str
    hidden: int
    width: int
    per_token: int
    experts: int
    slices: int
    """The ranks over which each expert's width is divided."""
    groups: int
    """The ranks, or sets of them, between which the experts are dealt."""

    def token_flops(self) -> float:
        """A rank's, in the mean."""
        return 2 * 3 * self.hidden * self.width / self.slices * self.per_token / self.groups

    def work_ms(self, gpu: Gpu) -> Array:
        scheme = SCHEMES.get(family_of(self.precision), SCHEMES["fp8"])
        weights = 3 * self.hidden * self.width / self.slices
        routed = TOKENS * self.per_token / self.groups
        touched = np.maximum(experts_touched(self.experts, self.per_token, TOKENS) / self.groups, 1)
        read = touched * weights * scheme.bits / 8 + 4 * routed * self.hidden * ACTIVATION_BYTES
        return work_ms(gpu, TOKENS * self.token_flops(), read, computed_in(gpu, self.precision), EXPERT_SHARE)

    def distance(self, other: "ExpertLayer") -> float:
        """Another precision is another kernel, which counts as much as a fourfold size."""
        ours, theirs = (
            np.array([each.hidden, each.width / each.slices, each.per_token, each.experts, each.groups])
            for each in (self, other)
        )
        kernel = 0.0
        if family_of(self.precision) != family_of(other.precision):
            kernel = 1.4 if self.precision[-1] == other.precision[-1] else 2.8
        elif self.precision != other.precision:
            kernel = 0.3
        return kernel + float(np.abs(np.log(ours / theirs)).sum())


@cache
def timed_layers(gpu: Gpu) -> dict[ExpertLayer, Array]:
    table = kernel_table(gpu, "moe")
    precisions = dict(PRECISIONS)
    if gpu.kernels != "vllm" and (table["moe_dtype"] == NARROW_MXFP4).any():
        precisions[NARROW_MXFP4] = precisions.pop("w4a16_mxfp4")
    table = table[(table["distribution"] == ROUTING) & table["moe_dtype"].isin(precisions)]
    sweeps = grouped(table, KEYS["moe"][:7], ["num_tokens", "latency"])
    return {
        ExpertLayer(precisions[dtype], *sizes): rows
        for (dtype, *sizes), rows in sweeps.items()
        if rows[0, -1] >= 1024  # a few sweeps broke off early
    }


def scaled_from(gpu: Gpu, source: ExpertLayer, layer: ExpertLayer) -> Array:
    timed = extended(TOKENS, *timed_layers(gpu)[source])
    return rescaled(timed, layer.work_ms(gpu) / source.work_ms(gpu), LAUNCHES_MS)


def _nearest_with_wide_activations(gpu: Gpu, layer: ExpertLayer) -> ExpertLayer:
    alike = layer._replace(precision="mxfp4" if family_of(layer.precision) == "nvfp4" else "bf16")
    return min((each for each in timed_layers(gpu) if each.precision in WIDE_ACTIVATIONS), key=alike.distance)


@cache
def experts_ms(gpu: Gpu, layer: ExpertLayer, has_static_scales: bool = False) -> Timed:
    """At each of `TOKENS`, with the uneven routing of real models."""
    gpu = with_borrowed_kernels(gpu) if layer.precision == "mxfp4" else gpu
    if not timed_layers(gpu):
        return Timed(LAUNCHES_MS + layer.work_ms(gpu), FROM_PEAKS)
    if is_widened(gpu, layer.precision):
        return Timed(
            scaled_from(gpu, _nearest_with_wide_activations(gpu, layer), layer),
            weight_only_estimate(layer.precision),
        )
    # On Hopper, plain FP8 was timed in FlashInfer's CUTLASS kernel, at five times what Triton's takes. It needs
    # static scales for the activations, as ModelOpt's checkpoints have. Others run in Triton's, like BF16
    # (fused_moe/oracle/fp8.py).
    if (
        layer.precision == "fp8"
        and (gpu.kernels, gpu.capability) == ("vllm", HOPPER)
        and not has_static_scales
    ):
        return Timed(
            scaled_from(gpu, _nearest_with_wide_activations(gpu, layer), layer),
            "scaled from BF16, since FP8 with dynamic scales was not timed",
        )
    if layer in timed_layers(gpu):
        return Timed(scaled_from(gpu, layer, layer))
    nearest = min(timed_layers(gpu), key=layer.distance)
    if nearest[1:] == layer[1:]:
        return Timed(scaled_from(gpu, nearest, layer), f"taken from the same shape in {nearest.precision}")
    return Timed(scaled_from(gpu, nearest, layer), "scaled from the nearest shape that was timed")
