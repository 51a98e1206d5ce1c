"""Which precisions the catalog can price on a GPU, and on which of its cores."""

from inferlab.architecture.gpus import Gpu
from inferlab.architecture.precision import WEIGHT_ONLY, family_of
from inferlab.architecture.sizing import Sizing


def is_widened(gpu: Gpu, precision: str) -> bool:
    """FP8 or NVFP4 weights that vLLM's Marlin kernels multiply with 16-bit activations."""
    return precision.endswith(WEIGHT_ONLY) or gpu.peak_tflop_per_s(precision) is None


def computed_in(gpu: Gpu, precision: str) -> str:
    return "bf16" if is_widened(gpu, precision) else precision


def weight_only_estimate(precision: str) -> str:
    return f"an estimate for {family_of(precision)} run weight-only, with 16-bit activations, which was not timed"


def why_unsupported(gpu: Gpu, sizing: Sizing) -> str | None:
    if max(sizing.kv_bits, *(matrix.bits for matrix in sizing.matrices)) >= 32:
        return "The catalog has no kernel timings in fp32. Use bf16 for the weights and the KV cache."
    if sizing.kv_bits < 16 and gpu.peak_tflop_per_s("fp8") is None:
        return (
            f"{gpu.name} lacks fp8 for the KV cache. Use a bf16 cache on it, or a newer GPU such as h100_sxm."
        )
    return None
