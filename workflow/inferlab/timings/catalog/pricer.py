"""The pricer of a model on a GPU that the user need not have."""

import math

from inferlab.serving.overheads import Overheads
from inferlab.serving.work import work_of
from inferlab.step import Step, StepPrice
from inferlab.timings.catalog.errors import ENGINE_RATIOS, ESTIMATE_RATIO, EXPERTS_ESTIMATE_RATIO
from inferlab.timings.catalog.products import TOKENS
from inferlab.timings.catalog.rank import RankKernels
from inferlab.timings.catalog.timer import CatalogTimer
from inferlab.timings.pricer import StepPricer, Verdict

MOST_TOKENS = int(TOKENS[-1])
DRAFTS_ESTIMATED = "a draft's attention costs what a decode's does, since no verification was timed"


class CatalogPricer(StepPricer):
    def __init__(self, kernels: RankKernels, overheads: Overheads, verdict: Verdict) -> None:
        self._kernels, self._verdict, self._slow_box = kernels, verdict, kernels.slow_box.curve()
        self._timer = CatalogTimer(
            by_tokens=kernels.by_tokens.curve(),
            by_logits=kernels.by_logits.curve(),
            by_shared_tokens=kernels.by_shared_tokens.curve(),
            attention=kernels.attention,
            layers=kernels.layers,
            operators=kernels.operators,
            expert_layers=kernels.expert_layers,
            state_ms=kernels.state_ms,
            overheads=overheads,
            most_tokens=MOST_TOKENS,
        )

    @property
    def timer(self) -> CatalogTimer:
        return self._timer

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
            own_ms = layers.ms(work := work_of(step))
            if work.is_beyond or layers.decoding.estimate or layers.prefilling.estimate:
                unsure_ms += own_ms
        unsure_ms = ms if tokens > MOST_TOKENS else min(ms, unsure_ms)
        error_ms = (ESTIMATE_RATIO - 1) * unsure_ms
        error_ms += (EXPERTS_ESTIMATE_RATIO - 1) * kernels.by_shared_tokens.estimated_ms(tokens)
        # The errors are independent, and the user's box can only be slower than the one that was timed.
        error = math.hypot(ENGINE_RATIOS[kernels.engine].tpot - 1, error_ms / ms)
        high_error = math.hypot(error, self._slow_box.at(tokens) / ms)
        estimated = (*self._verdict.estimated, DRAFTS_ESTIMATED) if step.drafts else self._verdict.estimated
        return StepPrice(ms, ms / (1 + error), ms * (1 + high_error), is_beyond, estimated)
