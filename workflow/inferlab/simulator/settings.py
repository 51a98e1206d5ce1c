"""The server that is simulated."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import Field

from inferlab.settings import Real, Settings

MAX_TOKENS = 2**22
Routing = Literal["round_robin", "least_loaded"]


class FrontEnd(Settings):
    """What a replica's API server spends on a request before its scheduler sees it."""

    request_ms: Annotated[Real, Field(ge=0, le=1e6)] = 0.0
    """A delay of every request, such as the network's. Requests do not wait for each other's."""
    prompt_token_us: Annotated[Real, Field(ge=0, le=1e6)] = 0.0
    """For each prompt token. Prompts are tokenised one at a time, so a burst queues here."""


@dataclass(frozen=True)
class Server:
    replicas: int = 1
    routing: Routing = "round_robin"
    max_num_seqs: int = 128
    max_num_batched_tokens: int = 2048
    max_model_len: int = MAX_TOKENS
    block_size: int = 16
    kv_blocks: int | None = None
    """Of each replica. None never fills."""
    prefix_caching: bool = True
    prefix_span_tokens: int = 512
    front_end: FrontEnd = field(default_factory=FrontEnd)

    def seats(self) -> int:
        """The most requests that can run at once, on all replicas."""
        return self.replicas * min(self.max_num_seqs, self.max_num_batched_tokens)
