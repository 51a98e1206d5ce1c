"""A step together with the passes of the drafter that go before it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from inferlab.serving.work import StepTimer
from inferlab.step import Chunk, Step, StepPrice
from inferlab.timings.pricer import StepPricer, Verdict
from inferlab.timings.timers import SpeculativeTimer

VERIFICATION = Step(drafts=[Chunk(tokens=2, cached=16)])


class SpeculativePricer(StepPricer):
    def __init__(
        self,
        target: StepPricer,
        drafter: StepPricer | None,
        behind_share: float = 0,
        notes: Sequence[str] = (),
    ) -> None:
        """Looking n-grams up has no `drafter`, and is taken as free."""
        self.target, self._drafter, self._behind_share, self._notes = target, drafter, behind_share, notes

    @cached_property
    def verdict(self) -> Verdict:
        verdict = self.target.verdict
        if verdict.refusal:
            return verdict
        estimated = (*verdict.estimated, *self.target.price(VERIFICATION).estimated, *self._notes)
        return replace(verdict, estimated=tuple(dict.fromkeys(estimated)))

    def price(self, step: Step) -> StepPrice:
        price = self.target.price(step)
        ms, _ = self.cost(step)
        ratio = ms / price.ms
        return StepPrice(
            ms, price.low_ms * ratio, price.high_ms * ratio, price.extrapolating, self.verdict.estimated
        )

    @property
    def timer(self) -> StepTimer:
        if self._drafter is None:
            return self.target.timer
        return SpeculativeTimer(self.target.timer, self._drafter.timer, self._behind_share)
