"""What a server does around its steps."""

from typing import Annotated, NamedTuple

from pydantic import Field

from inferlab.settings import Real, Settings


class FrontEnd(Settings):
    """The time that a replica's API server spends on a request before its scheduler sees it, and on the answer."""

    request_ms: Annotated[Real, Field(ge=0, le=1e6)] = 0.0
    """A fixed delay of every request, such as the network's. Requests do not queue for it."""
    prompt_token_us: Annotated[Real, Field(ge=0, le=1e6)] = 0.0
    """The time to tokenize each prompt token. Prompts are tokenized one at a time, so a burst queues here."""
    output_token_us: Annotated[Real, Field(ge=0, le=1e6)] = 0.0
    """The time to detokenize and stream each output token. A token waits for all those of its step."""


class ServerLimits(NamedTuple):
    """Of the server that was timed. A replay has them unless it states its own."""

    max_num_seqs: int
    max_num_batched_tokens: int
    kv_tokens: int | None = None
    max_model_len: int | None = None
    shared_prefix_tokens: int = 0


class FleetSeen(NamedTuple):
    """What served the requests that timings were fitted to. A replay has it unless it states its own."""

    replicas: int | None = None
    routing: str | None = None
    slowdowns: tuple[float, ...] = ()
    weights: tuple[float, ...] = ()
    """Both are of each replica against a typical one, the one that gives way first at the start."""


class Host(NamedTuple):
    front_end: FrontEnd
    async_scheduling: bool
    limits: ServerLimits | None = None
    tensor_parallel: int = 1
    """Of a server that was timed as a whole."""
    fleet: FleetSeen = FleetSeen()
