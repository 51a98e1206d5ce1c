"""The pricer of operator timings, whether they were profiled here or imported."""

from dataclasses import replace
from functools import cached_property

from inferlab.architecture.link import Link
from inferlab.architecture.operators import AllReduce, operator_groups
from inferlab.architecture.shape import ModelShape
from inferlab.errors import InputError
from inferlab.predictors.step_cost import StepCostModel
from inferlab.step import Step, StepPrice
from inferlab.timings.operators.timer import OperatorTimer
from inferlab.timings.pricer import StepPricer, Verdict


class OperatorPricer(StepPricer):
    def __init__(self, model: StepCostModel, shape: ModelShape, link: Link, gate: Verdict) -> None:
        self._model, self._link, self._gate = model, link, gate
        self._all_reduces = [
            (group.calls, operator)
            for group in operator_groups(shape, model.tp)
            for operator in group.operators
            if isinstance(operator, AllReduce)
        ]
        self._link_notes: tuple[str, ...] = ()
        if self._all_reduces:
            self._link_notes = (f"all-reduces are estimated for {link.describe()}",)

    @cached_property
    def verdict(self) -> Verdict:
        estimated = (*self._model.estimates(self._model.parts), *self._link_notes)
        return replace(self._gate, estimated=estimated, refusal=self._gate.refusal or self._model.refusal)

    def price(self, step: Step) -> StepPrice:
        self._require_usable()
        price, link_ms = self._model.price_step(step), self._link_ms(step.tokens())
        return price._replace(
            ms=price.ms + link_ms,
            low_ms=price.low_ms + link_ms,
            high_ms=price.high_ms + link_ms,
            estimated=price.estimated + self._link_notes,
        )

    @cached_property
    def timer(self) -> OperatorTimer:
        self._require_usable()
        by_tokens, by_logits = map(self._model.dense_function, ("tokens", "sequences"))
        return OperatorTimer(self._model.attention_groups, by_tokens, by_logits, self._link_ms)

    def _require_usable(self) -> None:
        if self.verdict.refusal:
            raise InputError(f"This latency model cannot predict step times: {self.verdict.refusal}.")

    def _link_ms(self, tokens: int) -> float:
        return sum(calls * self._link.all_reduce_ms(each, tokens) for calls, each in self._all_reduces)
