"""Experts that were timed under tensor parallelism, spread by expert and data parallelism."""

from functools import cache

import numpy as np

from inferlab.architecture.gpus import Gpu
from inferlab.architecture.operators import ACTIVATION_BYTES
from inferlab.architecture.parallelism import Parallelism
from inferlab.architecture.routing import busiest_group_share
from inferlab.architecture.shape import ModelShape
from inferlab.formats.timing_tables import EXPERTS
from inferlab.predictors.step_cost import StepCostModel

EXPERT_PARTS = ("moe", EXPERTS, "moe_grouped_gemm")
LAUNCHES_MS = 0.024  # of a layer's four kernels, which no parallelism divides
# Nor does it divide these passes over every token's activations, once for each of its experts: the catalog's tables
# show 4 to 8.
ROUTING_PASSES, UNKNOWN_GPU_GB_PER_S = 6, 2000
SIZES = 2 ** np.arange(13)
SPREAD = "the experts' time is scaled from that under tensor parallelism, by the share of their busiest group"


def expert_parts(model: StepCostModel) -> list[str]:
    return [name for name in model.parts if name in EXPERT_PARTS]


@cache
def _imbalances(experts: int, per_token: int, groups: int) -> list[float]:
    return [groups * busiest_group_share(experts, per_token, groups, int(size)) for size in SIZES]


def spread_ms(
    timed_ms: float, tokens: int, shape: ModelShape, parallelism: Parallelism, gpu: Gpu | None
) -> float:
    """On the slowest GPU, of all layers. `timed_ms` is for the tokens of all ranks on the GPUs of one."""
    imbalance = 1.0
    if parallelism.expert > 1:
        imbalances = _imbalances(shape.experts, shape.experts_per_token or 1, parallelism.expert)
        imbalance = float(np.interp(np.log2(tokens), np.log2(SIZES), imbalances))
    routed_bytes = (
        ROUTING_PASSES * tokens * (shape.experts_per_token or 1) * shape.hidden_size * ACTIVATION_BYTES
    )
    routing_ms = routed_bytes / (gpu.bandwidth_gb_per_s if gpu else UNKNOWN_GPU_GB_PER_S) / 1e6
    whole_ms = min(timed_ms, shape.layers * (LAUNCHES_MS + routing_ms))
    return whole_ms + (timed_ms - whole_ms) * imbalance / parallelism.data
