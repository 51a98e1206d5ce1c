"""Experts that were timed under tensor parallelism, spread by expert and data parallelism."""

from functools import cache

import numpy as np

from inferlab.architecture.parallelism import Parallelism
from inferlab.architecture.routing import busiest_group_share
from inferlab.architecture.shape import ModelShape
from inferlab.formats.timing_tables import EXPERTS
from inferlab.predictors.step_cost import StepCostModel

EXPERT_PARTS = ("moe", EXPERTS, "moe_grouped_gemm")
LAUNCHES_MS = 0.024  # of a layer's four kernels, which no parallelism divides
SIZES = 2 ** np.arange(13)
SPREAD = (
    "the experts' time is divided from that under tensor parallelism, by the share of their busiest group"
)


def expert_parts(model: StepCostModel) -> list[str]:
    return [name for name in model.parts if name in EXPERT_PARTS]


@cache
def _imbalances(experts: int, per_token: int, groups: int) -> list[float]:
    return [groups * busiest_group_share(experts, per_token, groups, int(size)) for size in SIZES]


def spread_ms(timed_ms: float, tokens: int, shape: ModelShape, parallelism: Parallelism) -> float:
    """On the slowest GPU, of all layers. `timed_ms` is for the tokens of all ranks on the GPUs of one."""
    imbalance = 1.0
    if parallelism.expert > 1:
        imbalances = _imbalances(shape.experts, shape.experts_per_token or 1, parallelism.expert)
        imbalance = float(np.interp(np.log2(tokens), np.log2(SIZES), imbalances))
    launches_ms = min(timed_ms, shape.layers * LAUNCHES_MS)
    return launches_ms + (timed_ms - launches_ms) * imbalance / parallelism.data
