"""A step's time as a sum of costs that are learned from whole requests, with no knowledge of the model."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from inferlab.serving.work import work_of
from inferlab.step import Step, StepPrice
from inferlab.timings.learned.timer import LearnedTimer
from inferlab.timings.polyline import Polyline
from inferlab.timings.pricer import StepPricer, Verdict
from inferlab.timings.settings import FrontEnd

# A step's first tokens can cost more than later ones: a CPU changes kernels, and each wakes more experts.
EARLY_TOKENS = {"token_2": (1, 2), "tokens_to_4": (2, 4), "tokens_to_8": (4, 8), "tokens_to_32": (8, 32)}
MANY_TOKENS = 128  # past which a GPU's products are bound by compute
LEAST_STEP_MS = 1e-3
BEYOND = 1.1
DRAFTS_ESTIMATED = "verifying a draft costs a decode and its further tokens, since no verification was timed"


class Costs(NamedTuple):
    """Milliseconds for each unit. None is negative, so a larger step never costs less."""

    step: float
    token: float
    token_2: float
    tokens_to_4: float
    tokens_to_8: float
    tokens_to_32: float
    many_tokens: float
    decoding: float
    decode: float
    chunk: float
    attention: float
    cached: float
    request: float
    prompt_token: float

    def front_end(self) -> FrontEnd:
        return FrontEnd(request_ms=self.request, prompt_token_us=1e3 * self.prompt_token)


UNITS = {
    "step": "a step",
    "token": "a token in a step",
    "token_2": "a step's second token, on top of that",
    "tokens_to_4": "its third and its fourth, each",
    "tokens_to_8": "each further one up to the 8th",
    "tokens_to_32": "each further one up to the 32nd",
    "many_tokens": f"each past the {MANY_TOKENS}th",
    "decoding": "a step with any decode, which llama.cpp runs apart from its prompts",
    "decode": "a sequence that decodes",
    "chunk": "a chunk of a prompt",
    "attention": "a prompt token's attention to one earlier token",
    "cached": "a cached token that is read",
    "request": "a request in the front end",
    "prompt_token": "a prompt token in the front end",
}


class StepsSeen(NamedTuple):
    """The largest that the requests gave rise to."""

    sequences: int
    tokens: int
    context: int


class LearnedPricer(StepPricer):
    def __init__(
        self, costs: Costs, alternatives: Sequence[Costs], seen: StepsSeen, verdict: Verdict
    ) -> None:
        self._timer, self._verdict = timer_of(costs, seen), verdict
        self._others = [timer_of(each, seen) for each in alternatives]

    @property
    def verdict(self) -> Verdict:
        return self._verdict

    @property
    def timer(self) -> LearnedTimer:
        return self._timer

    def price(self, step: Step) -> StepPrice:
        ms, is_beyond = self.cost(step)
        prices = [ms, *(each.ms(work_of(step)) for each in self._others)]
        estimated = (DRAFTS_ESTIMATED,) if step.drafts else ()
        return StepPrice(ms, min(prices), max(prices), is_beyond, estimated)


def timer_of(costs: Costs, seen: StepsSeen) -> LearnedTimer:
    rises = [(costs.token, 0, math.inf), (costs.many_tokens, MANY_TOKENS, math.inf)]
    rises += [(getattr(costs, name), after, last) for name, (after, last) in EARLY_TOKENS.items()]
    sizes = np.unique([0, *(last for _, last in EARLY_TOKENS.values()), 1, MANY_TOKENS, 2 * MANY_TOKENS])
    times = max(costs.step, LEAST_STEP_MS) + sum(
        ms * (sizes.clip(after, last) - after) for ms, after, last in rises
    )
    return LearnedTimer(Polyline(sizes, times), costs._asdict(), *(BEYOND * each for each in seen))
