"""Which precisions the catalog can price on a GPU."""

from inferlab.architecture.gpus import GPUS, Gpu
from inferlab.architecture.precision import family_of
from inferlab.architecture.sizing import Sizing

NEAREST_PRECISIONS = {"nvfp4": ("fp8", "int4"), "fp8": ("int4", "bf16")}


def why_unsupported(gpu: Gpu, sizing: Sizing) -> str | None:
    """vLLM can widen such weights to 16 bits, but the catalog has not timed that."""
    if max(sizing.kv_bits, *(matrix.bits for matrix in sizing.matrices)) >= 32:
        return "The catalog has no timings in fp32. Use bf16 for the weights and the KV cache."
    for precision in sorted({family_of(matrix.precision) for matrix in sizing.matrices}):
        if gpu.peak_tflop_per_s(precision) is None:
            nearest = " or ".join(
                each for each in NEAREST_PRECISIONS[precision] if gpu.peak_tflop_per_s(each)
            )
            others = ", ".join(name for name, each in GPUS.items() if each.peak_tflop_per_s(precision))
            return f"{gpu.name} lacks {precision}. Use {nearest} weights on it, or one of {others}."
    if sizing.kv_bits < 16 and gpu.peak_tflop_per_s("fp8") is None:
        return (
            f"{gpu.name} lacks fp8 for the KV cache. Use a bf16 cache on it, or a newer GPU such as h100_sxm."
        )
    return None
