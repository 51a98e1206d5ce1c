"""Another pricer's steps, all slower by one factor: a cautious estimate, or a machine that has drifted."""

from inferlab.serving.work import StepTimer
from inferlab.step import Step, StepPrice
from inferlab.timings.pricer import StepPricer, Verdict
from inferlab.timings.timers import ScaledTimer


class Slower(StepPricer):
    def __init__(self, pricer: StepPricer, factor: float) -> None:
        self._pricer, self._factor = pricer, factor

    @property
    def verdict(self) -> Verdict:
        return self._pricer.verdict

    def price(self, step: Step) -> StepPrice:
        price, factor = self._pricer.price(step), self._factor
        return price._replace(
            ms=price.ms * factor, low_ms=price.low_ms * factor, high_ms=price.high_ms * factor
        )

    @property
    def timer(self) -> StepTimer:
        return ScaledTimer(self._pricer.timer, self._factor)
