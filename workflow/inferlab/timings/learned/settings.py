from typing import Annotated, Literal

from pydantic import Field

from inferlab.formats.settings import FileLayout
from inferlab.settings import ONLY_IF_STATED, AnyCase, Count, Natural, Positive, Settings, Text


class StatedLimits(Settings):
    max_num_seqs: Count | None = None
    """The server's maximum number of running requests. By default it is read from the server or inferred from the
    data."""
    max_num_batched_tokens: Count | None = None
    """The server's token budget of a step. By default it is read from the server or inferred from the data."""
    kv_blocks: Count | None = None
    """The size of the server's KV cache, in blocks of 16 tokens. By default it is read from the server, inferred from
    the data, or estimated from `model` and `gpu`."""


class Gating(StatedLimits):
    gate_error_pct: Positive | None = None
    """The maximum typical error in held-out end-to-end latency that passes validation. By default 10 for a `log`, 20
    for a `server`, and for `prometheus` 10, or 20 with fewer than 2,000 held-out requests."""


class Fitting(Gating):
    shared_prefix_tokens: Natural | None = None
    """The tokens of each prompt that hit the server's prefix cache. By default the log's `cached_tokens`, or else the
    number that fits best."""
    replicas: Annotated[Annotated[Count, Field(le=1024)] | None, ONLY_IF_STATED] = None
    """The number of replicas that served the log. By default as its `replica` column shows, or else 1. Entries of
    `replay` inherit it."""
    routing: Annotated[AnyCase[Literal["random", "round_robin", "least_loaded"]] | None, ONLY_IF_STATED] = (
        None
    )
    """How the log's requests were routed. By default it is inferred. Entries of `replay` and `plan` inherit it."""


class Probing(Settings):
    probe_s: Annotated[Positive, Field(ge=5, le=3600)] = 120.0
    """The maximum time spent on probing."""
    max_concurrency: Annotated[Count, Field(le=4096)] = 256
    """The maximum number of requests in flight, in probes and in the load test that confirms a peak rate."""


class LogSelection(Settings):
    layout: FileLayout | None = None
    """How to read `log`, if its format is not recognised."""
    loads: list[Text] = []
    """The loads to fit, in a log whose column `load` names several. If empty, all."""
