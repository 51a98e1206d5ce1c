"""Kernels that the architecture of some families of models adds to a layer, from vLLM's model_executor/models."""

from collections.abc import Iterator, Sequence

from inferlab.architecture.gpus import Gpu
from inferlab.architecture.matrix import Matrix
from inferlab.architecture.operators import ACTIVATION_BYTES, QK_NORM_FAMILIES, AllReduce, Role
from inferlab.timings.catalog.ceilings import LAUNCH_MS, work_ms
from inferlab.timings.catalog.curve import Timed
from inferlab.timings.catalog.products import TOKENS

# Their norm of queries and keys spans all heads, so tensor-parallel ranks exchange their parts of it in each layer.
WIDE_QK_NORM_FAMILIES = frozenset({"minimax_m2", "olmo2", "olmo3"})
QK_NORM_PASSES = 3  # reading for the variance, and reading and writing to scale
VARIANCE_VALUES = 4  # two variances in 32 bits are as large as four activations
# Their router runs in 32 bits, and so without tensor cores, which are 16 times as fast on an A100 or an H100.
FP32_ROUTER_FAMILIES = frozenset({"afmoe", "ernie4_5_moe", "glm4_moe", "minimax_m2"})
FP32_SLOWDOWN = 16
WIDENING_PASSES = 5  # reading 16 bits, and writing and reading 32


def added_kernels(gpu: Gpu, family: str, matrix: Matrix, ranks: int) -> Iterator[Timed | AllReduce]:
    """Beside one rank's product with that matrix."""
    if matrix.role == Role.QKV and family in QK_NORM_FAMILIES | WIDE_QK_NORM_FAMILIES:
        yield Timed(LAUNCH_MS + work_ms(gpu, 0, TOKENS * matrix.outputs * QK_NORM_PASSES * ACTIVATION_BYTES))
        if family in WIDE_QK_NORM_FAMILIES and ranks > 1:
            yield AllReduce(VARIANCE_VALUES, ranks)
    if matrix.role == Role.ROUTER and family in FP32_ROUTER_FAMILIES:
        flops = 2 * TOKENS * matrix.inputs * matrix.outputs * FP32_SLOWDOWN
        moved = TOKENS * matrix.inputs * WIDENING_PASSES * ACTIVATION_BYTES
        yield Timed(LAUNCH_MS + work_ms(gpu, flops, moved))


def runs_beside_the_experts(gpu: Gpu, matrix: Matrix, matrices: Sequence[Matrix]) -> bool:
    """SGLang runs a shared expert and its gate on a second stream, which hides them in a step of few tokens."""
    shared = next((each for each in matrices if each.role == Role.SHARED_DOWN), None)
    if gpu.kernels != "sglang" or shared is None or matrix.layers != shared.layers:
        return False
    return matrix.role in (Role.SHARED_DOWN, Role.MLP_UP) or (
        matrix.role == Role.ROUTER and matrix.outputs == 1
    )
