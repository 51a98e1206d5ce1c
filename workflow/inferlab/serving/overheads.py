"""What an engine spends around its kernels. None of it belongs to one model or one GPU.

`tests/benchmarks/overheads.py` fits vLLM's to measured servers, and `tests/benchmarks/engines.py` the others'.
"""

from typing import NamedTuple

from inferlab.serving.versions import Version

ASYNCHRONOUS_FROM = (0, 14)  # config/vllm.py; before that, only with a flag
FULL_GRAPHS_FROM = (0, 11)  # config/compilation.py
GRAPHS_END_WITH_BATCH_FROM, MOST_GRAPH_TOKENS = (0, 10), 512  # config/vllm.py
LARGER_GRAPHS = {"gpt_oss": 1024}  # tokens, by family; model_executor/models/config.py


class Stepping(NamedTuple):
    """What a deployment's flags change about the engine's work around its kernels."""

    async_scheduling: bool | None = None
    """By default the version's."""
    graph_tokens: int = MOST_GRAPH_TOKENS

    @classmethod
    def of(cls, async_scheduling: bool | None, max_num_seqs: int, draft_tokens: int) -> "Stepping":
        """Graphs are captured for up to twice the tokens of a full step of decodes."""
        return cls(async_scheduling, min(2 * max_num_seqs * (1 + draft_tokens), MOST_GRAPH_TOKENS))


class Overheads(NamedTuple):
    layer_us: float
    """The GPU's, for each layer: starting its norms, RoPE and activation, which the catalog does not time."""
    sample_us: float
    """The GPU's, for each sequence in a step: taking its inputs, gathering its logits and sampling its token."""
    throttling_pct: float
    """How much longer arithmetic takes than when it is timed alone, as clocks fall under sustained load."""
    step_us: float
    """The host's, for each step: scheduling it, and passing it to the workers and back."""
    sequence_us: float
    """The host's, for each sequence in a step: its blocks, its inputs and its checks for an end."""
    admission_us: float
    """The host's, for each prompt in a step: adding it to the batch, and dropping the request that it follows."""
    launch_us: float
    """The host's, for each operator that Python launches outside a CUDA graph. The GPU can be no faster."""
    request_ms: float
    """For each request: HTTP, the chat template, and the hops between the API server and the engine."""
    prompt_token_us: float
    """For each prompt token: tokenising, which the API server does for one prompt at a time."""
    output_token_us: float
    """For each token of a step: detokenising and streaming it, which the API server does while the next one runs."""
    expert_launch_us: float = 0
    """The host's, for each layer of experts outside a CUDA graph: routing, sorting and choosing kernels in Python.
    vLLM compiles that away."""
    async_scheduling: bool = True
    """Whether the host prepares a step while the GPU runs the one before. Otherwise each waits for the other."""
    has_full_graphs: bool = True
    """Whether a step of only decodes is one CUDA graph. In any other, each layer's attention is launched apart."""
    has_graphs_with_prefills: bool = True
    """Or else a step with a prefill launches every operator from Python."""
    most_graph_tokens: int = MOST_GRAPH_TOKENS
    """CUDA graphs are captured for steps of up to this many tokens."""


VLLM_OVERHEADS = Overheads(
    layer_us=12.2,
    sample_us=7.4,
    throttling_pct=9.4,
    step_us=325,
    sequence_us=3.2,
    admission_us=600,
    launch_us=77.5,
    request_ms=7.6,
    prompt_token_us=3.9,
    output_token_us=52,
)
# Their few measured servers cannot tell the other constants from vLLM's.
SGLANG_OVERHEADS = VLLM_OVERHEADS._replace(expert_launch_us=2970, has_graphs_with_prefills=False)
TRTLLM_OVERHEADS = VLLM_OVERHEADS._replace(
    layer_us=7.1, expert_launch_us=1760, has_graphs_with_prefills=False
)


def overlapped(fitted: Overheads, stepping: Stepping) -> Overheads:
    """Of an engine that prepares the next step during this one unless it is told not to."""
    is_async = stepping.async_scheduling is not False
    return fitted._replace(async_scheduling=is_async, most_graph_tokens=stepping.graph_tokens)


def vllm_overheads(fitted: Overheads, version: Version, family: str, stepping: Stepping) -> Overheads:
    """The same costs, as that version overlaps and launches them."""
    is_async = (
        version >= ASYNCHRONOUS_FROM if stepping.async_scheduling is None else stepping.async_scheduling
    )
    graph_tokens = stepping.graph_tokens if version >= GRAPHS_END_WITH_BATCH_FROM else MOST_GRAPH_TOKENS
    return fitted._replace(
        async_scheduling=is_async,
        has_full_graphs=version >= FULL_GRAPHS_FROM,
        most_graph_tokens=LARGER_GRAPHS.get(family, graph_tokens),
    )
