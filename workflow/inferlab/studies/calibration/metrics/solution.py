"""The costs, and what no metric states, under which replays give the measured windows."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from inferlab.serving.arrays import Floats
from inferlab.studies.calibration.metrics.equations import FEW_TERMS, regressed, shares_of
from inferlab.studies.calibration.metrics.replays import Sample, affordable
from inferlab.studies.calibration.metrics.windows import Windows
from inferlab.studies.calibration.regression import ALL_TERMS, Regression
from inferlab.studies.calibration.replays import Serving

ROUNDS, SETTLED, USUAL_ERROR = 3, 0.01, 0.1
REPLAYED_REQUESTS, PRIOR_REQUESTS = 50_000, 20
CLEAR, LEAST_GAIN = 2.5, 0.1  # in standard errors, and as a share of the loss
AGREEING_SHARE, UNSEEN_CHANGES = 0.8, {"tpot_s": 2, "ttft_s": 5}  # of the windows, and in tolerances


class Guess(NamedTuple):
    serving: Serving
    burstiness: float
    has_all_terms: bool = False


class Solution(NamedTuple):
    guess: Guess
    regression: Regression
    losses: Floats
    """Cauchy's, of each window."""

    def loss(self) -> float:
        return float(self.losses.mean())

    def is_clearly_better(self, other: "Solution") -> bool:
        gains = other.losses - self.losses
        return bool(gains.mean() > max(CLEAR * gains.std() / np.sqrt(len(gains)), LEAST_GAIN * other.loss()))


def _divergences(measured: pd.Series, replayed: pd.Series) -> Floats:
    """Kullback and Leibler's, of each window's histogram. A tail that the replay lacks weighs heavily in it."""
    seen, expected = (np.array(each.tolist()) for each in (measured, replayed))
    expected = expected + PRIOR_REQUESTS * (expected.sum(axis=0) + 0.5) / expected.sum()
    shares = [each / each.sum(axis=1, keepdims=True).clip(1e-9) for each in (seen, expected)]
    return np.asarray(special.rel_entr(*shares).sum(axis=1))


def _losses(measured: pd.DataFrame, replayed: pd.DataFrame) -> Floats:
    """Of the means, and of the histogram of first tokens."""
    squares = [np.log(replayed[name] / measured[name]).to_numpy() ** 2 for name in ("tpot_s", "ttft_s")]
    if len(measured["ttft_counts"].iloc[0]):
        squares.append(_divergences(measured["ttft_counts"], replayed["ttft_counts"]))
    return np.asarray(np.nansum(np.log1p(np.array(squares) / USUAL_ERROR**2), axis=0))


class Solver:
    def __init__(self, rows: pd.DataFrame, windows: Windows, catalog: Floats | None) -> None:
        self._rows = affordable(rows, windows, REPLAYED_REQUESTS).reset_index(drop=True)
        self._catalog = catalog
        self._sample = cache(lambda burstiness: Sample(self._rows, windows, burstiness, REPLAYED_REQUESTS))

    def _regressed(self, guess: Guess, explained: dict[str, Floats] | None) -> Regression:
        terms = ALL_TERMS if guess.has_all_terms else FEW_TERMS
        return regressed(self._rows, guess.serving, terms, explained, self._catalog)

    def solved(self, guess: Guess) -> Solution:
        sample, serving = self._sample(guess.burstiness), guess.serving
        regression = self._regressed(guess, None)
        replayed, found = sample.replayed(regression.costs, serving), []
        for _ in range(ROUNDS):
            explained = {name: own @ regression.costs for name, own in shares_of(replayed, serving).items()}
            before, regression = regression.costs, self._regressed(guess, explained)
            replayed = sample.replayed(regression.costs, serving)
            found.append(Solution(guess, regression, _losses(self._rows, replayed)))
            if np.linalg.norm(regression.sensitivity @ (regression.costs - before)) < SETTLED:
                break
        return min(found, key=Solution.loss)

    def _or_better(self, best: Solution, guesses: Iterable[Guess]) -> Solution:
        rival = min(
            map(self.solved, [each for each in guesses if each != best.guess]),
            key=Solution.loss,
            default=best,
        )
        return rival if rival.is_clearly_better(best) else best

    def best(self, serving: Serving, burstiness: Sequence[float], budgets: Sequence[int]) -> list[Solution]:
        """The best, and then its rivals, which may differ from it at other loads."""
        guesses = [Guess(serving, each) for each in burstiness]
        # The counters showed the last, and latencies hardly tell bursts from slow prefills.
        *calmer, burstiest = map(self.solved, guesses)
        best = min(
            (each for each in calmer if each.is_clearly_better(burstiest)),
            key=Solution.loss,
            default=burstiest,
        )
        rivals = [
            each for each in (*calmer, burstiest) if each is not best and not best.is_clearly_better(each)
        ]
        ahead = self.solved(best.guess._replace(serving=serving._replace(is_async=True)))
        best, other = sorted([best, ahead], key=Solution.loss)
        rivals += [] if best.is_clearly_better(other) else [other]
        servings = [best.guess.serving.with_limits(max_num_batched_tokens=each) for each in budgets]
        best = self._or_better(best, [best.guess._replace(serving=each) for each in servings])
        return [self._or_better(best, [best.guess._replace(has_all_terms=True)]), *rivals]

    def within_reach(self, best: Solution, others: Sequence[Floats], tolerance: float) -> list[Floats]:
        """The equations know only mean lengths, so other costs are drawn in until their replays agree too."""
        sample, costs = self._sample(best.guess.burstiness), best.regression.costs
        usual = sample.replayed(costs, best.guess.serving)

        def drawn_in(other: Floats) -> Floats:
            replayed = sample.replayed(other, best.guess.serving)
            excess = max(
                np.nanquantile(np.abs(np.log(replayed[name] / usual[name])), AGREEING_SHARE)
                / (times * tolerance)
                for name, times in UNSEEN_CHANGES.items()
            )
            return np.asarray(costs + (other - costs) / max(1, excess))

        return [drawn_in(each) for each in others]
