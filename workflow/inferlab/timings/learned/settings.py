from typing import Annotated, Literal

from pydantic import Field

from inferlab.formats.settings import FileLayout
from inferlab.settings import ONLY_IF_STATED, AnyCase, Count, Natural, Positive, Settings, Text


class StatedLimits(Settings):
    max_num_seqs: Count | None = None
    max_num_batched_tokens: Count | None = None
    kv_blocks: Count | None = None
    """The server's sequence cap, its token budget and its KV cache in blocks of 16 tokens. What is left out is
    read from the server or found from the requests."""


class Gating(StatedLimits):
    gate_error_pct: Positive | None = None
    """The most error in the typical held-out request's end-to-end latency that passes the gate. By default 10
    for a `log`, and 20 for the few seconds that probes hold out."""


class Fitting(Gating):
    shared_prefix_tokens: Natural | None = None
    """How many tokens of each prompt the server found in its prefix cache. By default the log's `cached_tokens`,
    or else as many as fit it best."""
    replicas: Annotated[Annotated[Count, Field(le=1024)] | None, ONLY_IF_STATED] = None
    """How many served the log, where no `replica` column names them. Questions have that many unless they state
    their own."""
    routing: Annotated[AnyCase[Literal["random", "round_robin", "least_loaded"]] | None, ONLY_IF_STATED] = (
        None
    )
    """How the log's requests were routed. By default it is recognised. Questions have it unless they state
    their own."""


class Probing(Settings):
    probe_s: Annotated[Positive, Field(ge=5, le=3600)] = 120.0
    """Probing ends within this time."""
    max_concurrency: Annotated[Count, Field(le=4096)] = 256
    """No more requests than this are ever in flight, in probes and in the loads that confirm a peak."""


class LogSelection(Settings):
    layout: FileLayout | None = None
    loads: list[Text] = []
    """Where the log holds several loads: those to fit. By default, all."""
