"""Non-negative least squares on relative error, reweighted so that outliers lose their pull."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls

from inferlab.predictors.formula import Array

FOLDS = 5
COVERAGE = 0.9


def deal_folds(groups: Array) -> NDArray[np.int64]:
    """Each row's fold: the sorted non-zero groups are dealt round-robin, and zero is never held out."""
    rank = np.searchsorted(np.unique(groups[groups > 0]), groups)
    return np.where(groups > 0, rank % FOLDS, -1)


def _solve(gram: Array, moments: Array, penalties: Array) -> Array:
    # Through the normal equations the cost no longer grows with the rows.
    root = cholesky(gram + np.diag(penalties + 1e-10 * gram.trace()), check_finite=False)
    target = solve_triangular(root, moments, trans="T", check_finite=False)
    weights: Array = nnls(root, target, maxiter=50 * len(gram))[0]
    return weights


def fit_weights(
    terms: Array, times: Array, groups: Array, penalty_options: Sequence[Array], reweightings: int
) -> tuple[Array, tuple[float, float]]:
    """The terms' weights under the ridge penalties that do best on held-out groups, and their interval."""
    design = terms / times[:, None]  # a perfect fit makes every row sum to one
    # Scaled by a high quantile, not the mean square, which a single wild time would decide.
    scale = np.quantile(design[:: 1 + len(design) // 256], 0.9, axis=0)
    scale = np.maximum(scale, 0.1 * design.mean(axis=0))
    scale[scale == 0] = 1
    design /= scale
    trust = _first_trust(design)
    for remaining in range(reweightings, -1, -1):
        trusted = design * trust[:, None]
        gram, moments = trusted.T @ design, trusted.sum(axis=0)
        if remaining:
            trust = _trust(design @ _solve(gram, moments, penalty_options[0]))

    if len(times) < 3:
        return _solve(gram, moments, penalty_options[0]) / scale, (math.nan, math.nan)
    folds = deal_folds(groups if len(np.unique(groups)) > FOLDS else np.arange(1.0, len(times) + 1))
    errors = np.zeros((len(penalty_options), len(times)))
    for fold in range(folds.max() + 1):
        out = folds == fold
        rest = gram - trusted[out].T @ design[out], moments - trusted[out].sum(axis=0)
        for row, penalties in zip(errors, penalty_options, strict=True):
            row[out] = np.abs(np.log(np.maximum(design[out] @ _solve(*rest, penalties), 1e-3)))
    best = int(errors.sum(axis=1).argmin())
    return _solve(gram, moments, penalty_options[best]) / scale, interval_of(errors[best, folds >= 0])


def interval_of(log_errors: Array) -> tuple[float, float]:
    """From held-out errors, at the rank that conformal prediction asks for; with few errors, the largest."""
    if not len(log_errors):
        return math.nan, math.nan
    width = np.sort(log_errors)[min(len(log_errors), math.ceil(COVERAGE * (len(log_errors) + 1))) - 1]
    return math.exp(-width), math.exp(width)


def _first_trust(design: Array) -> Array:
    """A time far too short makes its whole row huge, and the fit would bend to it before it stood out."""
    size = np.square(design).sum(axis=1)
    trust: Array = np.minimum(1, 3 * np.median(size) / np.maximum(size, 1e-12))
    return trust


def _trust(ratios: Array) -> Array:
    """Huber's weights, falling faster for an error so gross that the time cannot be right."""
    errors = np.abs(ratios - 1)
    usual = max(1.5 * float(np.median(errors)), 0.005)
    trust: Array = usual / np.maximum(errors, usual) / np.maximum(errors / max(6 * usual, 0.3), 1) ** 2
    return trust
