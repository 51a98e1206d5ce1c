"""Errors on contexts that a fit never saw. Holding out part of a context would leak its answer."""

import numpy as np
import pandas as pd

from inferlab.predictors.solver import FOLDS, deal_folds
from inferlab.predictors.structured import StructuredRegressor

LEAST_POINTS = 24


def too_little_data(
    rows: pd.DataFrame,
    regressor: type[StructuredRegressor],
    least_points: int = LEAST_POINTS,
    least_contexts: int = FOLDS,
) -> str | None:
    groups = regressor.variables(rows)[regressor.grouped_by]
    contexts = len(np.unique(groups[groups > 0]))
    if len(rows) >= least_points and contexts >= least_contexts:
        return None
    return (
        f"too little data: {len(rows)} points at {contexts} non-zero contexts, "
        f"where validation needs {least_points} at {least_contexts}"
    )


def heldout_predictions(rows: pd.DataFrame, regressor: type[StructuredRegressor]) -> pd.DataFrame:
    """The rows at non-zero contexts, each predicted by a fit without its context."""
    groups = regressor.variables(rows)[regressor.grouped_by]
    folds, pieces = deal_folds(groups), []
    for fold in range(folds.max() + 1):
        train, test = rows[folds != fold], rows[folds == fold]
        model = regressor().fit(train, train["median_ms"])
        low, high = model.predict_interval(test).T
        pieces.append(test.assign(predicted_ms=model.predict(test), context=groups[folds == fold]))
        pieces[-1]["covered"] = test["median_ms"].between(low, high)
    held_out = pd.concat(pieces)
    return held_out.assign(error_pct=100 * (held_out["predicted_ms"] / held_out["median_ms"] - 1).abs())
