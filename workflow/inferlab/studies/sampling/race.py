"""Which settings get the next answers, and when one is shown to be better.

Every setting goes through the same prompts and seeds in the same order. Of a pair of answers in which just one loops,
equal settings make either as likely. The evidence is the likelihood ratio against that, which they push past 1/p
with a chance of at most p, however often one looks and whichever settings are given more answers (Ville's inequality).
"""

import math
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

SIGNIFICANCE = 0.05
WINNING_CHANCES = np.array([0.65, 0.8, 0.9, 0.98])
FIRST_ROUND, LEAST_PAIRS = 8, 16
LEAST_ROUND, ROUND_GROWTH = 8, 0.15
MOST_BROKEN = 0.2  # an empty answer is in no pair, so a setting could lose many before a test would show it

Flags = NDArray[np.float64]
"""1, 0, or NaN where it is not known."""


class Runner(NamedTuple):
    """A setting's answers so far, in the shared order."""

    loops: Flags
    harshness: float
    soundness: Sequence[Flags] = ()
    """What a cure must keep, such as answers that are not empty."""


class Duel(NamedTuple):
    pairs: int
    wins: int
    losses: int

    @classmethod
    def of(cls, ours: Flags, theirs: Flags) -> "Duel":
        """A win is a pair in which only theirs is flagged."""
        shared = min(len(ours), len(theirs))
        changes = ours[:shared] - theirs[:shared]
        return cls(int(np.isfinite(changes).sum()), int((changes < 0).sum()), int((changes > 0).sum()))

    def log_evidence(self) -> float:
        logs = self.wins * np.log(2 * WINNING_CHANCES) + self.losses * np.log(2 * (1 - WINNING_CHANCES))
        return float(np.logaddexp.reduce(logs) - math.log(len(logs)))

    def p(self, comparisons: int = 1) -> float:
        return min(1.0, comparisons * math.exp(-max(0, self.log_evidence())))

    def is_promising(self) -> bool:
        return self.wins > 2 * self.losses

    def gain(self) -> float:
        return (self.wins - self.losses) / max(1, self.pairs)


class Standing(StrEnum):
    FIRST = "the others are compared with it"
    OPEN = "not decided"
    BETTER = "shown to loop less"
    BEATEN = "another is shown to loop less"
    HARMS = "harms the answers"
    UNPROVEN = "not shown to be harmless"


def first_round(cells: int) -> int:
    return cells if cells <= LEAST_PAIRS else FIRST_ROUND


class Race:
    def __init__(
        self, runners: Mapping[str, Runner], cells: int, objections: Mapping[str, Standing] = {}
    ) -> None:
        """The others are compared with the first runner. Each can give at most `cells` answers.

        Those to which the checks object are out, and beat no other.
        """
        self.runners, self.cells, self._objections = runners, cells, objections
        self.first, *self.others = runners
        self.duels = {name: self._duel(name, self.first) for name in self.others}
        self._cures = list(filter(self._is_a_cure, self.others))
        self.standings = {self.first: Standing.FIRST} | {name: self._standing(name) for name in self.others}

    def _duel(self, ours: str, theirs: str) -> Duel:
        return Duel.of(self.runners[ours].loops, self.runners[theirs].loops)

    def answers(self, name: str) -> int:
        return len(self.runners[name].loops)

    def p(self, name: str) -> float:
        """That it loops less than the first, allowing for the number of settings."""
        return self.duels[name].p(len(self.others))

    def is_shown(self, name: str) -> bool:
        return self.p(name) < SIGNIFICANCE and self.answers(name) >= min(LEAST_PAIRS, self.cells)

    def _harms(self, name: str) -> list[Duel]:
        return list(map(Duel.of, self.runners[name].soundness, self.runners[self.first].soundness))

    def _is_a_cure(self, name: str) -> bool:
        is_sound = all(harm.p() >= SIGNIFICANCE and harm.gain() <= MOST_BROKEN for harm in self._harms(name))
        return is_sound and self.is_shown(name) and name not in self._objections

    def _standing(self, name: str) -> Standing:
        if name in self._objections:
            return self._objections[name]
        stays_suspect = self.answers(name) >= self.cells and self.is_shown(name) and name not in self._cures
        if stays_suspect or any(harm.p() < SIGNIFICANCE for harm in self._harms(name)):
            return Standing.HARMS
        rivals = [self.first, *self._cures]
        if any(self._duel(rival, name).p() < SIGNIFICANCE for rival in rivals):
            return Standing.BEATEN
        return Standing.BETTER if name in self._cures else Standing.OPEN

    def _with(self, standing: Standing) -> list[str]:
        return [name for name in self.others if self.standings[name] is standing]

    def winner(self) -> str | None:
        """The mildest that is shown to loop less."""
        return min(self._with(Standing.BETTER), key=lambda name: self.runners[name].harshness, default=None)

    def _hoped_rate(self, name: str) -> float:
        """Of loops, with the benefit of the doubt for a setting that has few answers."""
        loops = self.runners[name].loops
        known = np.isfinite(loops).sum()
        rate = (np.nansum(loops) + 0.5) / (known + 1)
        return float(rate - 0.5 * np.sqrt(rate * (1 - rate) / (len(loops) + 1)))

    def _ranked(self, names: Sequence[str]) -> list[str]:
        return sorted(names, key=lambda name: (self._hoped_rate(name), self.runners[name].harshness))

    def leader(self) -> str | None:
        """Of those that are not decided."""
        return next(iter(self._ranked(self._with(Standing.OPEN))), None)

    def milder_hopes(self) -> list[str]:
        """Settings that are milder than the winner, and so far nearer to it than to the first."""
        if (winner := self.winner()) is None:
            return []
        return [
            name
            for name in self._with(Standing.OPEN)
            if self.runners[name].harshness < self.runners[winner].harshness
            and self.duels[name].gain() > self._duel(winner, name).gain()
        ]

    def next_round(self) -> dict[str, int]:
        """How many answers these settings should have after it. It is empty when the race is over."""
        hopes = self.milder_hopes() if self.winner() else self._with(Standing.OPEN)
        going = self._ranked([name for name in hopes if self.answers(name) < self.cells])
        if not going:  # with nothing to recommend, the first setting's own rate is the finding
            is_over = self.winner() or self.answers(self.first) >= self.cells
            return {} if is_over else {self.first: self.cells}
        have = self.answers(going[0])
        due = min(self.cells, have + max(LEAST_ROUND, int(ROUND_GROWTH * have)))
        return {name: due for name in (self.first, going[0]) if self.answers(name) < due}

    def pairs_needed(self) -> int | None:
        """In all, to show the leader better if it goes on as it has, or else one that halves the loops."""
        loops, leader = self.runners[self.first].loops, self.leader()
        if leader is None or not np.nansum(loops):
            return None
        duel, rate = self.duels[leader], float(np.nanmean(loops))
        wins, losses = rate * (1 - rate / 2), (1 - rate) * rate / 2
        if duel.is_promising():
            wins, losses = duel.wins / duel.pairs, duel.losses / duel.pairs
        more = max(1, min(LEAST_PAIRS, self.cells) - self.answers(leader))
        while (
            Duel(0, duel.wins + int(more * wins), duel.losses + round(more * losses)).p(len(self.others))
            >= SIGNIFICANCE
        ):
            more = math.ceil(1.05 * more)
        return self.answers(leader) + math.ceil(more / float(np.isfinite(loops).mean()))
