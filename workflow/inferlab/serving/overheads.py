"""What an engine spends around its kernels. None of it belongs to one model or one GPU.

`tests/benchmarks/catalog.py fit` fits vLLM's to the development set.
"""

from typing import NamedTuple


class Overheads(NamedTuple):
    layer_us: float
    """For each layer: launching its norms, RoPE and activation, which the catalog does not time."""
    sequence_us: float
    """For each running sequence in a step: preparing its inputs, and sampling its token."""
    eager_layer_us: float
    """The least that a layer takes in a step too large for a graph, where Python launches every kernel."""
    large_step_pct: float
    """How much slower kernels run in such a step than when timed alone, as clocks fall under sustained load."""
    request_ms: float
    """For each request: HTTP, the chat template, and the hops between the API server and the engine."""
    prompt_token_us: float
    """For each prompt token: tokenising, which the API server does for one prompt at a time."""
    most_graph_tokens: int = 512
    """CUDA graphs are captured for steps of up to this many tokens."""


VLLM_OVERHEADS = Overheads(
    layer_us=12.8,
    sequence_us=11.0,
    eager_layer_us=300,
    large_step_pct=3.0,
    request_ms=6.3,
    prompt_token_us=11.1,
)
