"""The pricer of operator timings for a replica whose experts are spread over more than its tensor-parallel GPUs."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from inferlab.architecture.gpus import Gpu
from inferlab.architecture.link import Link
from inferlab.architecture.operators import AllReduce
from inferlab.architecture.parallelism import Parallelism
from inferlab.architecture.shape import ModelShape
from inferlab.predictors.step_cost import StepCostModel
from inferlab.step import Step, StepPrice
from inferlab.timings.operators.experts import SPREAD, expert_parts, spread_ms
from inferlab.timings.operators.pricer import OperatorPricer
from inferlab.timings.operators.timer import SharedExpertsTimer
from inferlab.timings.polyline import Polyline
from inferlab.timings.pricer import StepPricer, Verdict

TOKENS = np.unique(np.rint(np.exp2(np.arange(0, 18.1, 0.25)))).astype(int)
SPREAD_RATIO = 1.5  # how far the divided time can be off


class SpreadPricer(StepPricer):
    def __init__(
        self,
        model: StepCostModel,
        shape: ModelShape,
        parallelism: Parallelism,
        gpu: Gpu | None,
        link: Link,
        gate: Verdict,
    ) -> None:
        self._model, self._shape, self._parallelism, self._link = model, shape, parallelism, link
        self._gpu, self._names = gpu, expert_parts(model)
        others = {name: part for name, part in model.parts.items() if name not in self._names}
        self._own = OperatorPricer(replace(model, parts=others), shape, link, gate)

    @cached_property
    def verdict(self) -> Verdict:
        own = self._own.verdict
        notes = (*own.estimated, *self._model.estimates(self._names), SPREAD)
        return replace(own, estimated=(*notes, f"the experts' tokens travel over {self._link.describe()}"))

    def _timed(self, tokens: int) -> list[tuple[float, bool]]:
        return [self._model.function(name)(size=tokens) for name in self._names]

    def _with_exchange_ms(self, tokens: int) -> float:
        """Gathering the ranks' tokens and scattering the sums takes the place of one all-reduce within a rank."""
        shape, parallelism = self._shape, self._parallelism
        among_all, within_a_rank = (
            self._link.all_reduce_ms(AllReduce(shape.hidden_size, gpus), size)
            for gpus, size in ((parallelism.gpus(), tokens), (parallelism.tensor, tokens // parallelism.data))
        )
        experts_ms = spread_ms(
            sum(ms for ms, _ in self._timed(tokens)), tokens, shape, parallelism, self._gpu
        )
        return experts_ms + shape.layers * (among_all - within_a_rank)

    @cached_property
    def _curve(self) -> Polyline:
        """The busiest group's share is drawn, so the times could fall here and there."""
        return Polyline(
            TOKENS.astype(float), np.maximum.accumulate(list(map(self._with_exchange_ms, TOKENS.tolist())))
        )

    def _shared(self, tokens: int) -> tuple[float, bool]:
        return self._curve.at(tokens), any(is_beyond for _, is_beyond in self._timed(tokens))

    def price(self, step: Step) -> StepPrice:
        own, (ms, is_beyond) = self._own.price(step), self._shared(step.tokens())
        return StepPrice(
            own.ms + ms,
            own.low_ms + ms / SPREAD_RATIO,
            own.high_ms + ms * SPREAD_RATIO,
            own.extrapolating or is_beyond,
            (*own.estimated, SPREAD),
        )

    @cached_property
    def timer(self) -> SharedExpertsTimer:
        return SharedExpertsTimer(self._own.timer, self._shared)
