"""The time of an operator that depends on one size: tokens in the step, or rows of logits."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from inferlab.predictors.formula import Variables
from inferlab.predictors.structured import StructuredRegressor, column
from inferlab.predictors.terms import Term

# Enough for a knot at every size of the usual tables. Matrix kernels rise in stairs, and full batches sit
# at the foot of one, where a smoothed line is a tenth too high.
MAX_SEGMENTS = 192


class StructuredDenseRegressor(StructuredRegressor):
    """From `size`: a rising polyline, which goes on past the largest size at the slope of its upper half."""

    columns = ("size",)
    ranged = ("size",)
    grouped_by = "size"

    @classmethod
    def variables(cls, X: pd.DataFrame) -> Variables:
        return {"size": column(X, "size")}

    @classmethod
    def candidate_terms(cls, variables: Variables) -> Sequence[Term]:
        sizes = np.unique(variables["size"])
        knots = np.unique(np.quantile(sizes, np.linspace(0, 1, MAX_SEGMENTS + 1), method="nearest"))
        ramps = (f"min(max(size - {low:.10g}, 0), {high - low:.10g})" for low, high in pairwise(knots))
        # Straight stretches over several knots, so that a size that was left out lies on the line.
        spans = (f"min(max(size - {low:.10g}, 0), {knots[-1] - low:.10g})" for low in knots[:-2:4])
        return [Term(formula) for formula in ("1", *ramps, *spans)]

    def fit(self, X: Any, y: ArrayLike) -> Self:
        super().fit(X, y)
        smallest, largest = self.fitted_.ranges["size"]
        middle = max(smallest, largest / 2)
        lower, upper = self.fitted_.predict({"size": np.array([middle, largest])})
        slope = (upper - lower) / (largest - middle) if largest > middle else upper / max(largest, 1)
        self.terms_[f"max(size - {largest:.10g}, 0)"] = max(float(slope), 0)
        return self
