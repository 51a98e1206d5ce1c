"""Latency predictors. The names exported here are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from inferlab.predictors.step_cost import StepCostModel

if TYPE_CHECKING:
    from inferlab.predictors.attention import (
        StructuredAttentionDecodeRegressor,
        StructuredAttentionMixedRegressor,
        StructuredAttentionPrefillRegressor,
    )
    from inferlab.predictors.dense import StructuredDenseRegressor

__all__ = [
    "StepCostModel",
    "StructuredAttentionDecodeRegressor",
    "StructuredAttentionMixedRegressor",
    "StructuredAttentionPrefillRegressor",
    "StructuredDenseRegressor",
]


def __getattr__(name: str) -> Any:
    """The regressors need scikit-learn, whose import would be half of a job that only prices steps."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "dense" if name == "StructuredDenseRegressor" else "attention"
    return getattr(import_module(f"{__name__}.{module}"), name)
