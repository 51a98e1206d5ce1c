"""Costs under which the simulator replays the measured requests best, by Gauss-Newton steps from the regression's."""

from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from inferlab.studies.calibration.regression import NOISE, Regression, loss_of, robust_weights, solve
from inferlab.studies.calibration.replays import Serving, replayed

GROUPS = 96
WORST_IN_GROUP = 0.4
# One request's latency jumps as it lands in another step, so each cost is nudged by enough to show through that.
NUDGE = 0.06
STRIDES, ENOUGH_GAIN = (1, 0.5, 0.2), 0.02


class Trust(NamedTuple):
    usual_error: float
    """An error far above it is taken for a stall, and counts for little."""
    regression: float
    """Its weight against the replays."""


# The regression has seen all of a log, and decides what the replayed windows leave open.
IN_A_LOG = Trust(usual_error=NOISE, regression=0.15)
# Probes are all replayed, and the slow ones among them belong to the mean that they must give.
IN_PROBES = Trust(usual_error=0.5, regression=0.01)


class Misfit(Protocol):
    trust: Trust

    def __call__(self, costs: np.ndarray, serving: Serving) -> np.ndarray: ...


class Errors:
    """Log ratios of replayed to measured latencies, averaged over groups of like requests."""

    def __init__(self, sample: pd.DataFrame, trust: Trust) -> None:
        self.trust = trust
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
    trust: Trust

    def loss(self) -> float:
        return loss_of(self.errors, scale=self.trust.usual_error)


def slopes_of(errors_of: Misfit, fit: Refined, serving: Serving, first: Regression) -> np.ndarray:
    costs, errors = fit.costs, fit.errors
    nudges = np.minimum(first.most / 4, NUDGE / np.maximum(np.linalg.norm(first.sensitivity, axis=0), 1e-12))
    slopes = np.zeros((len(errors), len(costs)))
    for term in np.flatnonzero(first.is_free):
        slopes[:, term] = (errors_of(costs + np.diag(nudges)[term], serving) - errors) / nudges[term]
    return slopes


def next_costs(fit: Refined, first: Regression) -> np.ndarray:
    """The best, if the errors went on changing at their present slopes."""
    costs, prior = fit.costs, np.sqrt(fit.trust.regression) * first.sensitivity
    for _ in range(4):
        errors = fit.errors + fit.slopes @ (costs - fit.costs)
        roots = np.sqrt(robust_weights(errors, fit.trust.usual_error) / len(errors))
        rows = np.vstack([fit.slopes * roots[:, None], prior])
        targets = np.append(roots * (fit.slopes @ fit.costs - fit.errors), prior @ first.costs)
        costs = solve(rows, targets, first.most * first.is_free)
    return costs


def improved(errors_of: Misfit, fit: Refined, serving: Serving, first: Regression) -> Refined:
    goal = next_costs(fit, first)
    for stride in STRIDES:
        costs = fit.costs + stride * (goal - fit.costs)
        trial = fit._replace(costs=costs, errors=errors_of(costs, serving))
        if trial.loss() < fit.loss():
            return trial
    return fit


def refine(errors_of: Misfit, costs: np.ndarray, serving: Serving, first: Regression, rounds: int) -> Refined:
    fit = Refined(costs, errors_of(costs, serving), np.empty(0), errors_of.trust)
    for _ in range(rounds):
        before = fit.loss()
        fit = fit._replace(slopes=slopes_of(errors_of, fit, serving, first))
        if (better := improved(errors_of, fit, serving, first)) is not fit:
            fit = improved(errors_of, better, serving, first)
        if fit.loss() >= before * (1 - ENOUGH_GAIN):
            break
    return fit
