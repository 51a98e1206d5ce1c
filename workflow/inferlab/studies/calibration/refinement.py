"""Costs under which the simulator replays the measured requests best, by Gauss-Newton steps from the regression's."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from inferlab.studies.calibration.regression import NOISE, Regression, loss_of, robust_weights, solve
from inferlab.studies.calibration.replays import Serving, replayed

GROUPS = 96
WORST_IN_GROUP = 0.4
# One request's latency jumps as it lands in another step, so each cost is nudged by enough to show through that.
NUDGE = 0.06
# Of the regression against the replays. It has seen every request, and decides what they leave open.
PRIOR_WEIGHT = 0.15
STRIDES, ENOUGH_GAIN = (1, 0.5, 0.2), 0.02


class Errors:
    """Log ratios of replayed to measured latencies, averaged over groups of like requests."""

    def __init__(self, sample: pd.DataFrame, usual_error: float = NOISE) -> None:
        """An error far above `usual_error` is taken for a stall, and counts for little."""
        self.usual_error = usual_error
        self._sample, self._scored = sample, sample[sample["is_scored"]]
        by_stretch = self._scored.groupby("stretch")
        parts = max(1, GROUPS // by_stretch.ngroups)
        sizes = by_stretch["stretch"].transform("size")
        self._groups = {
            metric: self._scored["stretch"] * parts
            + (by_stretch[order].rank(method="first") - 1) * parts // sizes
            for metric, order in (("ttft_s", "prompt_tokens"), ("tpot_s", "first_s"))
        }

    def __call__(self, costs: np.ndarray, serving: Serving) -> np.ndarray:
        predicted, errors = replayed(self._sample, costs, serving), []
        for metric, groups in self._groups.items():
            ratios = np.log(predicted[metric] / self._scored[metric])
            typical = ratios.groupby(groups).transform("median")
            tamed = ratios.clip(typical - WORST_IN_GROUP, typical + WORST_IN_GROUP)
            errors.append(tamed.groupby(groups).mean().dropna().to_numpy())
        return np.concatenate(errors)


class Refined(NamedTuple):
    costs: np.ndarray
    errors: np.ndarray
    slopes: np.ndarray
    usual_error: float

    def loss(self) -> float:
        return loss_of(self.errors, scale=self.usual_error)


def _slopes(
    errors_of: Errors, costs: np.ndarray, errors: np.ndarray, serving: Serving, first: Regression
) -> np.ndarray:
    nudges = np.minimum(first.most / 4, NUDGE / np.maximum(np.linalg.norm(first.sensitivity, axis=0), 1e-12))
    slopes = np.zeros((len(errors), len(costs)))
    for term in np.flatnonzero(first.is_free):
        slopes[:, term] = (errors_of(costs + np.diag(nudges)[term], serving) - errors) / nudges[term]
    return slopes


def next_costs(fit: Refined, first: Regression) -> np.ndarray:
    """The best, if the errors went on changing at their present slopes."""
    costs, prior = fit.costs, np.sqrt(PRIOR_WEIGHT) * first.sensitivity
    for _ in range(4):
        errors = fit.errors + fit.slopes @ (costs - fit.costs)
        roots = np.sqrt(robust_weights(errors, fit.usual_error) / len(errors))
        rows = np.vstack([fit.slopes * roots[:, None], prior])
        targets = np.append(roots * (fit.slopes @ fit.costs - fit.errors), prior @ first.costs)
        costs = solve(rows, targets, first.most * first.is_free)
    return costs


def improved(errors_of: Errors, fit: Refined, serving: Serving, first: Regression) -> Refined:
    goal = next_costs(fit, first)
    for stride in STRIDES:
        costs = fit.costs + stride * (goal - fit.costs)
        trial = fit._replace(costs=costs, errors=errors_of(costs, serving))
        if trial.loss() < fit.loss():
            return trial
    return fit


def refine(errors_of: Errors, costs: np.ndarray, serving: Serving, first: Regression, rounds: int) -> Refined:
    fit = Refined(costs, errors_of(costs, serving), np.empty(0), errors_of.usual_error)
    for _ in range(rounds):
        before = fit.loss()
        fit = fit._replace(slopes=_slopes(errors_of, fit.costs, fit.errors, serving, first))
        if (better := improved(errors_of, fit, serving, first)) is not fit:
            fit = improved(errors_of, better, serving, first)
        if fit.loss() >= before * (1 - ENOUGH_GAIN):
            break
    return fit
