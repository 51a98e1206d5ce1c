"""Whether a setting is shown to do no harm, and which answers it needs for that.

A setting must pass every check, so they need no allowance for their number: one that harms any is recommended only if
that check errs. The chance of that is shared out among the settings.
"""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from inferlab.studies.sampling.check_plan import CHECKS_OF, PoolSize
from inferlab.studies.sampling.harm import Harm
from inferlab.studies.sampling.race import SIGNIFICANCE, Flags, Standing

FIRST_ROUND, ROUND_GROWTH = 16, 0.25
PAIRS_TO_GIVE_UP, OUT_OF_REACH = 32, 1.5
Passes = Mapping[str, Mapping[str, Flags]]
"""A setting's answers so far, by pool and check."""


class Outcome(StrEnum):
    HARMLESS = "within the margin"
    HARMS = "harmed"
    OPEN = "not decided"


class Finding(NamedTuple):
    pool: str
    check: str
    harm: Harm
    outcome: Outcome
    most_answers: int
    is_exact: bool
    """Both settings are greedy and have answered every prompt of the pool, so nothing is left to chance."""

    @property
    def answers(self) -> int:
        return int(self.harm.pairs)


class Checks:
    def __init__(
        self,
        passes: Mapping[str, Passes],
        sizes: Mapping[str, PoolSize],
        margin: float,
        greedy: Mapping[str, bool],
    ) -> None:
        """`greedy` has every setting, with the one in use first."""
        self._passes, self.sizes, self._greedy = passes, sizes, greedy
        self.first, *others = greedy
        self.margin, self.chance = margin, SIGNIFICANCE / max(1, len(others))
        self.findings = {
            name: [self._finding(name, pool, check) for pool in sizes for check in CHECKS_OF[pool]]
            for name in others
        }
        self.objections = {name: standing for name in others if (standing := self._objection(name))}
        """Why each of these will get no more answers, and cannot be recommended."""

    def flags(self, name: str, pool: str, check: str) -> Flags:
        return self._passes.get(name, {}).get(pool, {}).get(check, np.empty(0))

    def answers(self) -> int:
        return sum(
            len(self.flags(name, pool, CHECKS_OF[pool][0])) for name in self._greedy for pool in self.sizes
        )

    def _finding(self, name: str, pool: str, check: str) -> Finding:
        ours, size = self.flags(name, pool, check), self.sizes[pool]
        repeats_itself = self._greedy[name] and self._greedy[self.first]
        most = size.prompts if repeats_itself else size.cells
        harm = Harm.of(ours, self.flags(self.first, pool, check))
        is_exact = repeats_itself and len(ours) >= size.prompts and size.prompts < size.cells
        if is_exact:
            outcome = Outcome.HARMLESS if harm.mean() < self.margin else Outcome.HARMS
        elif harm.is_below(self.margin, self.chance):
            outcome = Outcome.HARMLESS
        elif harm.mean() > self.margin and harm.reversed().is_below(0, self.chance):
            outcome = Outcome.HARMS
        else:
            outcome = Outcome.OPEN
        return Finding(pool, check, harm, outcome, most, is_exact)

    def with_outcome(self, name: str, outcome: Outcome) -> list[Finding]:
        return [each for each in self.findings[name] if each.outcome is outcome]

    def _is_hopeless(self, finding: Finding) -> bool:
        """Giving up can only lose a recommendation, and never makes a wrong one."""
        if finding.answers >= finding.most_answers:
            return True
        if finding.answers < PAIRS_TO_GIVE_UP or finding.most_answers < self.sizes[finding.pool].cells:
            return False
        return finding.harm.pairs_needed(self.margin, self.chance) > OUT_OF_REACH * finding.most_answers

    def _objection(self, name: str) -> Standing | None:
        if self.with_outcome(name, Outcome.HARMS):
            return Standing.HARMS
        is_hopeless = any(self._is_hopeless(each) for each in self.with_outcome(name, Outcome.OPEN))
        return Standing.UNPROVEN if is_hopeless else None

    def is_limit_too_low(self) -> bool:
        """It stopped one setting, and would stop even a setting that changes no answer."""
        unchanged = Harm(max(size.cells for size in self.sizes.values()), 0, 0)
        return Standing.UNPROVEN in self.objections.values() and not unchanged.is_below(
            self.margin, self.chance
        )

    def is_harmless(self, name: str) -> bool:
        return not self.with_outcome(name, Outcome.HARMS) and not self.with_outcome(name, Outcome.OPEN)

    def next_round(self, name: str) -> dict[str, int]:
        """How many answers it and the first setting should have after it, by pool."""
        if name in self.objections:
            return {}
        return {
            each.pool: min(
                each.most_answers, each.answers + max(FIRST_ROUND, int(ROUND_GROWTH * each.answers))
            )
            for each in self.with_outcome(name, Outcome.OPEN)
        }

    def answers_needed(self, name: str) -> dict[str, int]:
        """An estimate of how many it would have in each undecided pool when that is decided."""
        needed: dict[str, int] = {}
        for each in self.with_outcome(name, Outcome.OPEN):
            answers = each.harm.pairs_needed(self.margin, self.chance)
            needed[each.pool] = max(needed.get(each.pool, 0), answers)
        return needed
