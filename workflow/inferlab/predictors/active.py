"""Choosing the points whose timing would teach a regressor most."""

import numpy as np
import pandas as pd

from inferlab.predictors.formula import Array, evaluate
from inferlab.predictors.structured import StructuredRegressor

SPREAD_FIRST = 10
PRIOR_PRECISION = 0.01


def choose_points(
    regressor: type[StructuredRegressor], candidates: pd.DataFrame, times: pd.Series, count: int
) -> list[int]:
    """Labels of the next candidates to time. `times` has the ones tried so far, NaN where that failed."""
    variables = regressor.variables(candidates)
    tried = list(candidates.index.get_indexer(times.index))
    count = min(count, len(candidates) - len(tried))
    known = times.dropna()
    if len(known) < SPREAD_FIRST:
        chosen = _far_apart(np.log1p(np.column_stack(list(variables.values()))), tried, count)
    else:
        # Errors are relative, so a point's terms count in proportion to its expected time.
        expected = regressor().fit(candidates.loc[known.index], known).predict(candidates)
        design = evaluate([term.formula for term in regressor.usable_terms(variables)], variables)
        design /= np.maximum(expected, known.min() / 2)[:, None]
        design /= np.maximum(np.sqrt(np.square(design).mean(axis=0)), 1e-12)
        chosen = _most_informative(design, design[candidates.index.get_indexer(known.index)], tried, count)
    return list(candidates.index[chosen])


def _far_apart(places: Array, tried: list[int], count: int) -> list[int]:
    places = places / np.maximum(np.ptp(places, axis=0), 1e-12)
    distance = np.full(len(places), np.inf)
    order = list(tried)
    for step in range(len(tried) + count):
        if step == len(order):
            distance[order] = -1
            order.append(int(distance.argmax()))
        distance = np.minimum(distance, np.linalg.norm(places - places[order[step]], axis=1))
    return order[len(tried) :]


def _most_informative(design: Array, known: Array, tried: list[int], count: int) -> list[int]:
    """Greedily, the points that most lower the prediction's variance averaged over all candidates."""
    covariance = np.linalg.inv(known.T @ known + PRIOR_PRECISION * np.eye(design.shape[1]))
    everywhere, chosen = design.T @ design, list[int]()
    for _ in range(count):
        pull = design @ covariance
        variance = 1 + (pull * design).sum(axis=1)
        gain = (pull @ everywhere * pull).sum(axis=1) / variance
        gain[tried + chosen] = -1
        chosen.append(best := int(gain.argmax()))
        covariance -= np.outer(pull[best], pull[best]) / variance[best]
    return chosen
