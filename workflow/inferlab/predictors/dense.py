"""The time of an operator that depends on one size: tokens in the step, or rows of logits."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from inferlab.predictors.formula import Array, Variables
from inferlab.predictors.solver import interval_of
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
        # Only the smallest size holds the constant up, so a ridge would pull a one-token step a tenth too low.
        return [Term("1", shrinks=False), *map(Term, (*ramps, *spans))]

    def fit(self, X: Any, y: ArrayLike) -> Self:
        super().fit(X, y)
        smallest, largest = self.fitted_.ranges["size"]
        middle = max(smallest, largest / 2)
        lower, upper = self.fitted_.predict({"size": np.array([middle, largest])})
        slope = (upper - lower) / (largest - middle) if largest > middle else upper / max(largest, 1)
        # No operator goes on growing faster than its size, so a steeper end is one stair, or noise.
        slope = min(slope, upper / max(largest, 1))
        self.terms_[f"max(size - {largest:.10g}, 0)"] = max(float(slope), 0)
        errors = _left_out_errors(self._read(X)["size"], np.asarray(y, dtype=float).ravel())
        self.fitted_ = replace(self.fitted_, interval=interval_of(errors))
        return self


def _left_out_errors(sizes: Array, times: Array) -> Array:
    """Each inner size against the line through its neighbours, which is what a fit without it would give."""
    medians = pd.Series(times).groupby(sizes).median()
    x, y = medians.index.to_numpy(), medians.to_numpy()
    lines = pd.Series(y[:-2] + (y[2:] - y[:-2]) * (x[1:-1] - x[:-2]) / (x[2:] - x[:-2]), x[1:-1])
    errors: Array = np.abs(np.log(lines.reindex(sizes).to_numpy() / times))
    return errors[~np.isnan(errors)]
