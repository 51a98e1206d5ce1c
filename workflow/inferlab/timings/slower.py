"""Another pricer's steps, all slower by one factor: a cautious estimate, or a machine that has drifted."""

from collections.abc import Iterator, Sequence

from inferlab.step import Step
from inferlab.timings.pricer import Cost, StepPrice, StepPricer, Verdict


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

    def cost(self, step: Step) -> Cost:
        ms, is_beyond = self._pricer.cost(step)
        return ms * self._factor, is_beyond

    def cost_together(self, steps: Sequence[Step]) -> Cost:
        ms, is_beyond = self._pricer.cost_together(steps)
        return ms * self._factor, is_beyond

    def decode_costs(self, contexts: Sequence[int]) -> Iterator[Cost]:
        return ((ms * self._factor, is_beyond) for ms, is_beyond in self._pricer.decode_costs(contexts))
