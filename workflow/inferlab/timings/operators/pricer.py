"""The pricer of operator timings, whether they were profiled here or imported."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property

from inferlab.architecture.link import Link
from inferlab.architecture.operators import AllReduce, operator_groups
from inferlab.architecture.shape import ModelShape
from inferlab.errors import InputError
from inferlab.predictors.formula import Scalar
from inferlab.predictors.step_cost import StepCostModel
from inferlab.step import Step
from inferlab.timings.pricer import Cost, StepPrice, StepPricer, Verdict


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
            self._link_notes = (f"all-reduces are worked out for {link.describe()}",)
        self._by_tokens = cache(self._price_tokens)
        self._by_logits = cache(self._price_logits)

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

    def cost(self, step: Step) -> Cost:
        ms, is_beyond = self.without_attention(step.tokens(), step.logits())
        attention = self._model.attention(step)
        return ms + attention.ms, is_beyond or attention.is_beyond

    def decode_costs(self, contexts: Sequence[int]) -> Iterator[Cost]:
        if self._model.window:  # its sequences stop growing one by one
            return StepPricer.decode_costs(self, contexts)
        return self._growing_decodes(contexts)

    def _growing_decodes(self, contexts: Sequence[int]) -> Iterator[Cost]:
        count, total, longest = len(contexts), sum(contexts), max(contexts)
        dense_ms, is_dense_beyond = self.without_attention(count, count)
        decode = self._model.function("decode")
        while True:
            ms, is_beyond = decode(decodes=count, decode_tokens=total, longest=longest)
            yield dense_ms + ms, is_dense_beyond or is_beyond
            total += count
            longest += 1

    def without_attention(self, tokens: int, logit_rows: int) -> Cost:
        layers_ms, are_layers_beyond = self._by_tokens(tokens)
        head_ms, is_head_beyond = self._by_logits(logit_rows)
        return layers_ms + head_ms, are_layers_beyond or is_head_beyond

    def _require_usable(self) -> None:
        if self.verdict.refusal:
            raise InputError(f"These timings cannot price a step: {self.verdict.refusal}.")

    @cached_property
    def _dense(self) -> dict[str, Scalar]:
        self._require_usable()
        return {sized_by: self._model.dense_function(sized_by) for sized_by in ("tokens", "sequences")}

    def _link_ms(self, tokens: int) -> float:
        return sum(calls * self._link.all_reduce_ms(each, tokens) for calls, each in self._all_reduces)

    def _price_tokens(self, tokens: int) -> Cost:
        ms, is_beyond = self._dense["tokens"](size=tokens)
        return ms + self._link_ms(tokens), is_beyond

    def _price_logits(self, rows: int) -> Cost:
        return self._dense["sequences"](size=rows) if rows else (0.0, False)
