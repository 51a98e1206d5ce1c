"""A step's time as a sum of costs that are learned from whole requests, with no knowledge of the model."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from inferlab.step import Step
from inferlab.timings.pricer import Cost, StepPrice, StepPricer, Verdict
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

    def _early_ms(self, tokens: int) -> float:
        ms = 0.0
        for name, (after, last) in EARLY_TOKENS.items():
            if tokens > after:
                ms += getattr(self, name) * (min(tokens, last) - after)
        return ms

    def step_ms(self, step: Step) -> float:
        tokens, cached, pairs = len(step.decodes), sum(step.decodes), 0.0
        for chunk in (*step.prefills, *step.drafts):
            tokens += chunk.tokens
            cached += chunk.cached
            pairs += chunk.tokens * (chunk.cached + chunk.tokens / 2)
        return (
            max(self.step, LEAST_STEP_MS)
            + self.token * tokens
            + (self.decoding if step.decodes or step.drafts else 0)
            + self.decode * (len(step.decodes) + len(step.drafts))
            + self._early_ms(tokens)
            + self.many_tokens * max(0, tokens - MANY_TOKENS)
            + self.chunk * len(step.prefills)
            + self.attention * pairs
            + self.cached * cached
        )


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
        self._costs, self._alternatives, self._verdict = costs, alternatives, verdict
        self._most_sequences, self._most_tokens, self._longest = (BEYOND * each for each in seen)

    @property
    def verdict(self) -> Verdict:
        return self._verdict

    def price(self, step: Step) -> StepPrice:
        ms, is_beyond = self.cost(step)
        prices = [ms, *(each.step_ms(step) for each in self._alternatives)]
        estimated = (DRAFTS_ESTIMATED,) if step.drafts else ()
        return StepPrice(ms, min(prices), max(prices), is_beyond, estimated)

    def cost(self, step: Step) -> Cost:
        tokens, longest = len(step.decodes), max(step.decodes, default=0)
        for chunk in (*step.prefills, *step.drafts):
            tokens += chunk.tokens
            longest = max(longest, chunk.cached + chunk.tokens)
        is_beyond = len(step.decodes) > self._most_sequences or tokens > self._most_tokens
        return self._costs.step_ms(step), is_beyond or longest > self._longest

    def decode_costs(self, contexts: Sequence[int]) -> Iterator[Cost]:
        batch, cached, cached_ms = len(contexts), sum(contexts), self._costs.cached
        fixed_ms, is_beyond = self.cost(Step(decodes=[0] * batch))
        room = -1 if is_beyond else self._longest - max(contexts)
        for done in count():
            yield fixed_ms + cached_ms * (cached + done * batch), done > room
