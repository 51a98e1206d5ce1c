"""A request inside the engine: its tokens, its sampler and its place in the cache."""

from collections.abc import Sequence
from typing import NamedTuple

from inferlab.engine.runner import Cached
from inferlab.engine.sampler import SamplerState
from inferlab.serving.request import Request


class Token(NamedTuple):
    id: int
    logprob: float
    """Under the unmodified model, as are the alternatives."""
    alternatives: list[tuple[int, float]]


class Completion(Request):
    def __init__(
        self,
        prompt: Sequence[int],
        max_new_tokens: int,
        sampler: SamplerState,
        top_logprobs: int,
        ignore_eos: bool,
    ) -> None:
        super().__init__(len(prompt), max_new_tokens)
        self.token_ids, self.sampler = list(prompt), sampler
        self.top_logprobs, self.ignore_eos = top_logprobs, ignore_eos
        self.output: list[Token] = []
        self.gained = 0
        """How many of those came from the last step that gave it any."""
        self.finish_reason: str | None = None
        self.cached: Cached | None = None
