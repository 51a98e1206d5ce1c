"""What vLLM holds on each GPU once it has loaded a model, which is more than the checkpoint's share."""

from inferlab.architecture.gpus import HOPPER, Gpu
from inferlab.architecture.matrix import Matrix
from inferlab.architecture.operators import ACTIVATION_BYTES, Role
from inferlab.architecture.precision import SCHEMES
from inferlab.architecture.sizing import LayerCache
from inferlab.serving.launch import Launch

# The part of a head that latent attention rotates, in every family that has it.
LATENT_ROTARY_VALUES = 64
# The multiples to which each kernel pads the hidden size and an MXFP4 expert's width on a rank, from
# `fused_moe/oracle/mxfp4.py`. Triton runs on Hopper, Marlin on the older and the RTX cards, and
# TensorRT-LLM's kernel on the B200's kind. That pads the most, as ROCm does, so it stands for any other GPU.
TRITON_PADDING, MARLIN_PADDING, WIDEST_PADDING = (1, 64), (256, 128), (256, 256)
TRTLLM_CAPABILITIES = range(100, 110)


def _mxfp4_padding(gpu: Gpu | None) -> tuple[int, int]:
    if not gpu or not gpu.capability or gpu.capability in TRTLLM_CAPABILITIES:
        return WIDEST_PADDING
    return TRITON_PADDING if gpu.capability == HOPPER else MARLIN_PADDING


def _rounded_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def _added_bytes(matrix: Matrix, gpu: Gpu | None) -> float:
    if matrix.role == Role.EXPERTS and matrix.precision == "mxfp4":
        padding, bits = _mxfp4_padding(gpu), matrix.bits
        hidden, width = map(_rounded_up, (matrix.inputs, matrix.outputs), padding)
        if padding == TRITON_PADDING:  # it rearranges the scales, and the checkpoint's are never freed
            bits += matrix.bits - SCHEMES["mxfp4"].bits
        padded = matrix._replace(inputs=hidden, outputs=width)
        return (padded.weights() * bits - matrix.weights() * matrix.bits) / 8
    if matrix.role == Role.KV_EXPANSION and matrix.bits < 16:  # decodes multiply by a 16-bit copy
        return matrix.weights() * ACTIVATION_BYTES
    return 0


def _rotary_values(layer: LayerCache) -> int:
    return LATENT_ROTARY_VALUES if layer.kind.startswith("latent") else layer.head_values // 2


def loaded_bytes(launch: Launch) -> float:
    """Each rank has a table of RoPE's angles for the model's whole context, whatever `max_model_len` is."""
    sizing, parallelism = launch.sizing, launch.parallelism
    rotary_bytes = (sizing.max_context or 0) * max(map(_rotary_values, sizing.layers)) * ACTIVATION_BYTES
    added_bytes = sum(_added_bytes(matrix, launch.gpu) for matrix in sizing.on_rank(parallelism))
    return sizing.weight_bytes(parallelism) + added_bytes + rotary_bytes
