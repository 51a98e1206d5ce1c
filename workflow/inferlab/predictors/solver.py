"""Non-negative least squares on relative error, reweighted so that outliers lose their pull."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls

from inferlab.predictors.formula import Array

FOLDS = 5
COVERAGE = 0.9
CONVINCING_GAIN = 2  # in standard errors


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


def _solve_plain(gram: Array, moments: Array, penalties: Array, plain: NDArray[np.bool_]) -> Array:
    weights = np.zeros(len(gram))
    weights[plain] = _solve(gram[np.ix_(plain, plain)], moments[plain], penalties[plain])
    return weights


def _log_errors(ratios: Array) -> Array:
    errors: Array = np.abs(np.log(np.maximum(ratios, 1e-3)))
    return errors


def _support(bent_ratios: Array, plain_ratios: Array) -> float:
    """From 0, where bends predict held-out points no better, to 1, where their gain is beyond noise."""
    gains = _log_errors(plain_ratios) - _log_errors(bent_ratios)
    standard_error = max(float(gains.std()) / math.sqrt(len(gains)), 1e-12)
    return float(np.clip(gains.mean() / standard_error / CONVINCING_GAIN, 0, 1))


def fit_weights(
    terms: Array, times: Array, groups: Array, penalties: Array, bends: NDArray[np.bool_], reweightings: int
) -> tuple[Array, tuple[float, float]]:
    """The terms' weights, and their interval.

    A bend that follows noise costs little within the range and much beyond it. So the fit is a blend of one
    with the terms that bend and one without, by how clearly held-out groups favour the first.
    """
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
            trust = _trust(design @ _solve(gram, moments, penalties))

    weights = _solve(gram, moments, penalties)
    if len(times) < 3:
        return weights / scale, (math.nan, math.nan)
    folds = deal_folds(groups if len(np.unique(groups)) > FOLDS else np.arange(1.0, len(times) + 1))
    bent, plain = np.zeros((2, len(times)))
    for fold in range(folds.max() + 1):
        out = folds == fold
        rest = gram - trusted[out].T @ design[out], moments - trusted[out].sum(axis=0)
        bent[out] = design[out] @ _solve(*rest, penalties)
        if bends.any():
            plain[out] = design[out] @ _solve_plain(*rest, penalties, ~bends)
    bent, plain = bent[folds >= 0], plain[folds >= 0]
    support = _support(bent, plain) if bends.any() else 1
    if support < 1:
        weights = support * weights + (1 - support) * _solve_plain(gram, moments, penalties, ~bends)
    return weights / scale, interval_of(_log_errors(support * bent + (1 - support) * plain))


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
