"""The pricer of a model on a GPU that the user need not have."""

import math
from collections.abc import Iterator, Sequence
from functools import cache

from inferlab.step import Step
from inferlab.timings.catalog.overheads import (
    ESTIMATE_RATIO,
    EXPERTS_ESTIMATE_RATIO,
    MOST_GRAPH_TOKENS,
    TPOT_RATIO,
    Overheads,
)
from inferlab.timings.catalog.products import TOKENS
from inferlab.timings.catalog.rank import RankKernels
from inferlab.timings.pricer import Cost, StepPrice, StepPricer, Verdict

MOST_TOKENS = int(TOKENS[-1])
DRAFTS_ESTIMATED = "a draft's attention costs what a decode's does, since no verification was timed"


def _reading(step: Step) -> Sequence[int]:
    """The contexts of the sequences that read their cache once."""
    if not step.drafts:
        return step.decodes
    return [*step.decodes, *(chunk.cached + chunk.tokens - 1 for chunk in step.drafts)]


def _summed(*costs: Cost) -> Cost:
    ms, is_beyond = 0.0, False
    for own_ms, is_own_beyond in costs:
        ms += own_ms
        is_beyond |= is_own_beyond
    return ms, is_beyond


class CatalogPricer(StepPricer):
    def __init__(self, kernels: RankKernels, overheads: Overheads, verdict: Verdict) -> None:
        self._kernels, self._verdict = kernels, verdict
        self._by_tokens, self._by_logits, self._by_shared_tokens = (
            cache(each.curve()) for each in (kernels.by_tokens, kernels.by_logits, kernels.by_shared_tokens)
        )
        self._layers_ms = kernels.layers * overheads.layer_us / 1e3
        self._sequence_ms = overheads.sequence_us / 1e3 + kernels.state_ms
        self._eager_ms = kernels.layers * overheads.eager_layer_us / 1e3
        self._large_step_factor = 1 + overheads.large_step_pct / 100

    @property
    def verdict(self) -> Verdict:
        return self._verdict

    def price(self, step: Step) -> StepPrice:
        kernels, tokens = self._kernels, step.tokens()
        ms, is_beyond = self.cost(step)
        unsure_ms = kernels.by_tokens.estimated_ms(tokens)
        if step.logits():
            unsure_ms += kernels.by_logits.estimated_ms(step.logits())
        for layers in kernels.attention:
            own_ms, is_own_beyond = layers.cost(step.prefills, _reading(step))
            if is_own_beyond or layers.decoding.estimate or layers.prefilling.estimate:
                unsure_ms += own_ms
        unsure_ms = ms if tokens > MOST_TOKENS else min(ms, unsure_ms)
        error_ms = (ESTIMATE_RATIO - 1) * unsure_ms
        error_ms += (EXPERTS_ESTIMATE_RATIO - 1) * kernels.by_shared_tokens.estimated_ms(tokens)
        ratio = 1 + math.hypot(TPOT_RATIO - 1, error_ms / ms)  # the errors are independent
        estimated = (*self._verdict.estimated, DRAFTS_ESTIMATED) if step.drafts else self._verdict.estimated
        return StepPrice(ms, ms / ratio, ms * ratio, is_beyond, estimated)

    def cost(self, step: Step) -> Cost:
        tokens = step.tokens()
        ms, is_beyond = self._own_cost(step, tokens)
        return self._whole_ms(ms + self._by_shared_tokens(tokens), tokens), is_beyond

    def cost_together(self, steps: Sequence[Step]) -> Cost:
        tokens = [step.tokens() for step in steps]
        costs = list(map(self._own_cost, steps, tokens))
        ms = max(costs)[0] + self._by_shared_tokens(sum(tokens))
        return self._whole_ms(ms, max(tokens)), any(is_beyond for _, is_beyond in costs)

    def decode_costs(self, contexts: Sequence[int]) -> Iterator[Cost]:
        count = len(contexts)
        fixed_ms, shared_ms = self._fixed_ms(count, count, count), self._by_shared_tokens(count)
        groups = [layers.decodes(contexts) for layers in self._kernels.attention]
        if count > MOST_GRAPH_TOKENS or not groups:
            return super().decode_costs(contexts)
        attention = groups[0] if len(groups) == 1 else map(_summed, *groups)
        return ((fixed_ms + ms + shared_ms, is_beyond) for ms, is_beyond in attention)

    def _fixed_ms(self, tokens: int, logit_rows: int, sequences: int) -> float:
        head_ms = self._by_logits(logit_rows) if logit_rows else 0
        return self._layers_ms + self._by_tokens(tokens) + head_ms + sequences * self._sequence_ms

    def _own_cost(self, step: Step, tokens: int) -> Cost:
        """What a rank does apart from the others."""
        if not tokens:
            raise ValueError("A step needs a prefill or a decode.")
        contexts = _reading(step)
        fixed_ms = self._fixed_ms(tokens, step.logits(), len(contexts) + len(step.prefills))
        ms, is_beyond = _summed(*[layers.cost(step.prefills, contexts) for layers in self._kernels.attention])
        return fixed_ms + ms, is_beyond or tokens > MOST_TOKENS

    def _whole_ms(self, ms: float, tokens: int) -> float:
        if tokens <= MOST_GRAPH_TOKENS:
            return ms
        return max(ms * self._large_step_factor, self._eager_ms)
