"""What the structured regressors share: a non-negative sum of terms that never fall."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from inferlab.predictors.fitted import Fitted
from inferlab.predictors.formula import Array, Variables, evaluate
from inferlab.predictors.solver import fit_weights
from inferlab.predictors.terms import Term

LEAST_SUPPORT = 3  # points on each side of a bend


def column(X: pd.DataFrame, name: str) -> Array:
    if name not in X:
        raise ValueError(f"X needs the column {name}. It has {list(X.columns)}.")
    values: Array = X[name].to_numpy(dtype=float)
    if not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError(f"{name} must be finite and not negative.")
    return values


class StructuredRegressor(RegressorMixin, BaseEstimator):
    """Predicts in the unit of the times that it was fitted on.

    `ridge` spreads weight over terms that the data cannot tell apart. `reweightings` is how often
    outliers are weighted down. After `fit`, `terms_` maps each formula in use to its weight.
    """

    columns: ClassVar[tuple[str, ...]]
    """The order that a plain array is read in."""
    ranged: ClassVar[tuple[str, ...]]
    """Formulas that must stay within their fitted range, or the model is extrapolating."""
    grouped_by: ClassVar[str]
    """The variable whose values are held out whole."""

    def __init__(self, ridge: float = 0.01, reweightings: int = 4) -> None:
        self.ridge = ridge
        self.reweightings = reweightings

    @classmethod
    def variables(cls, X: pd.DataFrame) -> Variables:
        raise NotImplementedError

    @classmethod
    def candidate_terms(cls, variables: Variables) -> Sequence[Term]:
        raise NotImplementedError

    @classmethod
    def usable_terms(cls, variables: Variables) -> list[Term]:
        terms = cls.candidate_terms(variables)
        bends = list({term.bend for term in terms} - {""})
        sides = evaluate(bends, variables)
        support = dict(zip(bends, np.minimum(sides.sum(axis=0), (1 - sides).sum(axis=0)), strict=True))
        return [term for term in terms if not term.bend or support[term.bend] >= LEAST_SUPPORT]

    def _read(self, X: Any) -> Variables:
        if not isinstance(X, pd.DataFrame):
            X = pd.DataFrame(np.asarray(X), columns=getattr(self, "feature_names_in_", self.columns))
        return self.variables(X)

    def fit(self, X: Any, y: ArrayLike) -> Self:
        if self.ridge < 0 or self.reweightings < 0:
            raise ValueError("ridge and reweightings must not be negative.")
        self.__dict__.pop("feature_names_in_", None)
        variables, times = self._read(X), np.asarray(y, dtype=float).ravel()
        if not len(times) or len(times) != len(X):
            raise ValueError(f"X has {len(X)} rows and y has {len(times)}. Both need the same, above 0.")
        if not (np.isfinite(times) & (times > 0)).all():
            raise ValueError("Every time in y must be finite and positive.")
        terms = self.usable_terms(variables)
        formulas = [term.formula for term in terms]
        weights, interval = fit_weights(
            evaluate(formulas, variables),
            times,
            groups=variables[self.grouped_by],
            penalties=np.array([self.ridge if term.shrinks else 0.0 for term in terms]),
            bends=np.array([bool(term.bend) for term in terms]),
            reweightings=self.reweightings,
        )
        seen = evaluate(self.ranged, variables).T
        self.terms_ = {name: float(weight) for name, weight in zip(formulas, weights, strict=True) if weight}
        ranges = {
            name: (float(row.min()), float(row.max())) for name, row in zip(self.ranged, seen, strict=True)
        }
        self.fitted_ = Fitted(self.terms_, interval, ranges)
        self.n_features_in_ = np.shape(X)[1]
        if isinstance(X, pd.DataFrame):
            self.feature_names_in_ = X.columns.to_numpy(dtype=object)
        return self

    def predict(self, X: Any) -> Array:
        check_is_fitted(self)
        return self.fitted_.predict(self._read(X))

    def predict_interval(self, X: Any) -> Array:
        """[rows, 2]: the ends of a 90% interval. It holds within the fitted range."""
        return np.outer(self.predict(X), self.fitted_.interval)

    def is_extrapolating(self, X: Any) -> NDArray[np.bool_]:
        check_is_fitted(self)
        return self.fitted_.is_extrapolating(self._read(X))
