"""A fitted cost: weighted terms, the error to expect, and the range that was seen."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from inferlab.predictors.formula import Array, Variables, evaluate
from inferlab.predictors.scalar import Scalar


@dataclass(frozen=True)
class Fitted:
    weights: dict[str, float]
    """By formula."""
    interval: tuple[float, float]
    """Multiples of a prediction between which nine in ten held-out measurements fell."""
    ranges: dict[str, tuple[float, float]]
    """By formula, its least and greatest value among the fitted points."""

    def predict(self, variables: Variables) -> Array:
        return np.asarray(evaluate(list(self.weights), variables) @ list(self.weights.values()))

    def is_extrapolating(self, variables: Variables) -> NDArray[np.bool_]:
        """Beyond the largest fitted size. Below the smallest, the time there is an upper bound."""
        greatest = [high for _, high in self.ranges.values()]
        return np.asarray((evaluate(list(self.ranges), variables) > greatest).any(axis=1))

    def scalar(self) -> Scalar:
        """`predict` and `is_extrapolating` for one point, whose variables are its arguments."""
        return Scalar(self.weights, {formula: high for formula, (_, high) in self.ranges.items()})
