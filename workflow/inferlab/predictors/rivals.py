"""The other ways to predict a prefill, each set up to do as well as it can."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.interpolate import LinearNDInterpolator
from scipy.spatial import KDTree, QhullError
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from inferlab.predictors.attention import StructuredAttentionPrefillRegressor
from inferlab.predictors.formula import Array, Variables
from inferlab.predictors.solver import deal_folds
from inferlab.predictors.terms import POLYNOMIAL, Term


def _vidur_features(X: pd.DataFrame) -> Array:
    return np.column_stack([X["kv_cache_size"], X["prefill_chunk_size"].astype(float) ** 2])


def _work_features(X: pd.DataFrame) -> Array:
    context, chunk = X["kv_cache_size"].astype(float), X["prefill_chunk_size"].astype(float)
    return np.column_stack([context, chunk, context + chunk, chunk * (context + chunk / 2)])


def _on_log_time(regressor: Any, features: Callable[[pd.DataFrame], Array]) -> Any:
    relative = TransformedTargetRegressor(regressor, func=np.log, inverse_func=np.exp, check_inverse=False)
    return make_pipeline(FunctionTransformer(features), relative)


def vidur_forest() -> Any:
    forest = RandomForestRegressor(n_estimators=250, max_depth=8, random_state=0)
    return make_pipeline(FunctionTransformer(_vidur_features), forest)


def monotone_boosting() -> Any:
    boosting = HistGradientBoostingRegressor(
        monotonic_cst=[1] * 4, min_samples_leaf=2, early_stopping=False, random_state=0
    )
    return _on_log_time(boosting, _work_features)


class TunedForest:
    """A forest on log time, whose features and depth are chosen on contexts held out of its training set."""

    def fit(self, X: pd.DataFrame, y: pd.Series) -> Self:
        def forest(features: Callable[[pd.DataFrame], Array], options: dict[str, Any], trees: int) -> Any:
            return _on_log_time(RandomForestRegressor(trees, random_state=0, **options), features)

        out = np.isin(deal_folds(X["kv_cache_size"].to_numpy(float)), (1, 3))
        options: list[dict[str, Any]] = [{"max_depth": 8}, {}, {"max_features": 0.5}]
        choices = [(features, each) for features in (_work_features, _vidur_features) for each in options]

        def error(choice: Any) -> float:
            predicted = forest(*choice, trees=20).fit(X[~out], y[~out]).predict(X[out])  # type: ignore[misc]
            return float(np.abs(predicted / y[out] - 1).mean())

        self.forest_ = forest(*(min(choices, key=error) if out.any() else choices[0]), trees=100).fit(X, y)
        return self

    def predict(self, X: pd.DataFrame) -> Array:
        return np.asarray(self.forest_.predict(X))


class TableInterpolation:
    """Linear between measured points. Outside them, the nearest one moved along the trend in work."""

    def fit(self, X: pd.DataFrame, y: pd.Series) -> Self:
        table = y.groupby([X["kv_cache_size"], X["prefill_chunk_size"]]).median().reset_index(name="ms")
        self.features_, self.times_ = _work_features(table), table["ms"].to_numpy()
        work = self.features_[:, 3] - self.features_[:, 3].mean()
        self.slope_ = max(0.0, float(work @ self.times_ / max(work @ work, 1)))
        try:
            self.inside_ = LinearNDInterpolator(self.features_[:, :2], self.times_, rescale=True)
        except (QhullError, ValueError):  # the points lie on one line
            self.inside_ = lambda points: np.full(len(points), np.nan)
        return self

    def predict(self, X: pd.DataFrame) -> Array:
        features = _work_features(X)
        nearest = KDTree(np.log1p(self.features_[:, 1:3])).query(np.log1p(features[:, 1:3]))[1]
        outside = self.times_[nearest] + self.slope_ * (features[:, 3] - self.features_[nearest, 3])
        inside = self.inside_(features[:, :2])
        return np.asarray(np.where(np.isnan(inside), outside, inside))


class Polynomial(StructuredAttentionPrefillRegressor):
    """The structured fit without its tiles and waves."""

    @classmethod
    def candidate_terms(cls, variables: Variables) -> Sequence[Term]:
        return POLYNOMIAL
