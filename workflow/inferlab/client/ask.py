"""One request, before it is put into a server's words."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from inferlab.engine.settings import SamplerSettings

GREEDY = SamplerSettings(temperature=0)


class Ask(NamedTuple):
    messages: Sequence[dict[str, Any]]
    max_tokens: int
    sampler: SamplerSettings = GREEDY
    seed: int = 0
    stream: bool = True
    top_logprobs: int | None = None
    """0 asks for the drawn tokens' logprobs alone."""
    fixed_length: bool = False
    options: Mapping[str, Any] = {}
    """A logged chat's tools and the like, as `Chat.options` gives them."""

    def depends_on_sampler(self) -> bool:
        """A load of fixed lengths is only timed, and a readout goes by the first token's logprobs."""
        return not self.fixed_length and not (self.max_tokens == 1 and self.top_logprobs)
