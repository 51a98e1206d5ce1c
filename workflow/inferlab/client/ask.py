"""One request, before it is put into a server's words."""

from collections.abc import Sequence
from typing import NamedTuple

from inferlab.engine.settings import SamplerSettings

GREEDY = SamplerSettings(temperature=0)


class Ask(NamedTuple):
    messages: Sequence[dict[str, str]]
    max_tokens: int
    sampler: SamplerSettings = GREEDY
    seed: int = 0
    stream: bool = True
    top_logprobs: int | None = None
    """0 asks for the drawn tokens' logprobs alone."""
    fixed_length: bool = False

    def depends_on_sampler(self) -> bool:
        """A load of fixed lengths is only timed, and a readout goes by the first token's logprobs."""
        return not self.fixed_length and not (self.max_tokens == 1 and self.top_logprobs)
