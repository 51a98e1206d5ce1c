"""Latency predictors. The names exported here are public."""

from inferlab.predictors.attention import (
    StructuredAttentionDecodeRegressor,
    StructuredAttentionMixedRegressor,
    StructuredAttentionPrefillRegressor,
)
from inferlab.predictors.dense import StructuredDenseRegressor
from inferlab.predictors.step_cost import StepCostModel

__all__ = [
    "StepCostModel",
    "StructuredAttentionDecodeRegressor",
    "StructuredAttentionMixedRegressor",
    "StructuredAttentionPrefillRegressor",
    "StructuredDenseRegressor",
]
