"""The costs, and what no metric states, under which replays give the measured windows."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from inferlab.serving.arrays import Floats
from inferlab.studies.calibration.metrics_equations import equations_of, shares_of, with_catalog
from inferlab.studies.calibration.metrics_replays import Sample
from inferlab.studies.calibration.metrics_windows import Windows
from inferlab.studies.calibration.regression import (
    ALL_TERMS,
    CLEARLY_BETTER,
    Regression,
    loss_of,
    regress,
    regress_sparingly,
)
from inferlab.studies.calibration.replays import Serving

ROUNDS = 3


class Guess(NamedTuple):
    serving: Serving
    burstiness: float


class Solution(NamedTuple):
    guess: Guess
    regression: Regression
    errors: Floats

    def loss(self) -> float:
        return loss_of(self.errors)


def _shares_below(counts: pd.Series) -> Floats:
    totals = np.cumsum(np.array(counts.tolist()), axis=1)
    return np.asarray(totals / np.where(totals[:, -1:] > 0, totals[:, -1:], np.nan))


def _errors(measured: pd.DataFrame, replayed: pd.DataFrame) -> Floats:
    """Of the means, and the widest gap between the histograms of first tokens."""
    errors = [np.log(replayed[name] / measured[name]).to_numpy() for name in ("tpot_s", "ttft_s")]
    if len(measured["ttft_counts"].iloc[0]):
        errors.append(
            np.abs(_shares_below(replayed["ttft_counts"]) - _shares_below(measured["ttft_counts"])).max(1)
        )
    every = np.concatenate(errors)
    return np.asarray(every[np.isfinite(every)])


class Solver:
    def __init__(self, rows: pd.DataFrame, windows: Windows, catalog: Floats | None) -> None:
        self._rows, self._catalog = rows.reset_index(drop=True), catalog
        self._sample = cache(lambda burstiness: Sample(rows, windows, burstiness))

    def _regressed(self, serving: Serving, explained: dict[str, Floats] | None) -> Regression:
        equations = equations_of(self._rows, serving, explained)
        if self._catalog is None:
            return regress_sparingly(equations)
        return regress(with_catalog(equations, self._catalog), ALL_TERMS)

    def solved(self, guess: Guess) -> Solution:
        sample, serving = self._sample(guess.burstiness), guess.serving
        regression = self._regressed(serving, None)
        replayed, found = sample.replayed(regression.costs, serving), []
        for _ in range(ROUNDS):
            explained = {name: own @ regression.costs for name, own in shares_of(replayed, serving).items()}
            regression = self._regressed(serving, explained)
            replayed = sample.replayed(regression.costs, serving)
            found.append(Solution(guess, regression, _errors(self._rows, replayed)))
        return min(found, key=Solution.loss)

    def best(self, first: Guess, burstiness: Sequence[float], budgets: Sequence[int]) -> list[Solution]:
        """The best, and then its rival in scheduling. A guess is left only for one that is clearly better."""
        best = self.solved(first)

        def clearly_better(guesses: list[Guess]) -> Solution:
            rival = min(map(self.solved, guesses), key=Solution.loss, default=best)
            return rival if rival.loss() < CLEARLY_BETTER * best.loss() else best

        best = clearly_better([first._replace(burstiness=each) for each in burstiness])
        ahead = self.solved(
            best.guess._replace(serving=first.serving._replace(is_async=not first.serving.is_async))
        )
        best, other = sorted([best, ahead], key=Solution.loss)
        rivals = [other] if CLEARLY_BETTER * other.loss() < best.loss() else []
        servings = [best.guess.serving.with_limits(max_num_batched_tokens=each) for each in budgets]
        return [clearly_better([best.guess._replace(serving=each) for each in servings]), *rivals]
