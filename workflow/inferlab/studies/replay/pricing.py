"""The cost model in the form that a replay calls a million times."""

from collections.abc import Callable, Sequence
from functools import cache

from inferlab.architecture.link import Link
from inferlab.architecture.shape import ModelShape
from inferlab.predictors.step_cost import StepCostModel, attention_uses

Priced = tuple[float, bool]
"""Milliseconds, and whether they lie beyond the profiled range."""
Prefills = Sequence[tuple[int, int]]


class Pricing:
    def __init__(self, model: StepCostModel, shape: ModelShape, link: Link) -> None:
        self.model, self._functions = model, model.step_functions
        self.decode: Callable[..., Priced] = self._functions["decode"]
        layers, head = model.dense_function("tokens"), model.dense_function("sequences")
        self._layers = cache(lambda tokens: (*layers(size=tokens), link.step_ms(shape, model.tp, tokens)))
        self._head = cache(lambda rows: head(size=rows) if rows else (0.0, False))

    def dense(self, tokens: int, logit_rows: int) -> Priced:
        """All but attention."""
        (ms, beyond, link_ms), (head_ms, head_beyond) = self._layers(tokens), self._head(logit_rows)
        return ms + link_ms + head_ms, beyond or head_beyond

    def attention(self, prefills: Prefills, decodes: int, decode_tokens: int, longest: int) -> Priced:
        total, beyond = 0.0, False
        for name, values, sign in attention_uses(prefills, decodes, decode_tokens, longest):
            ms, is_beyond = self._functions[name](*values)
            total += sign * ms
            beyond |= is_beyond
        return total, beyond
