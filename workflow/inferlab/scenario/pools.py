"""A deployment's prefill pool and host memory, as a user states them."""

from typing import Annotated

from pydantic import AfterValidator, Field

from inferlab.architecture.gpus import listed_gpu
from inferlab.architecture.link import Link
from inferlab.scenario.routing import Routing
from inferlab.settings import DEFAULT_DEPENDS, Count, Positive, Settings, Text

MAX_REPLICAS = 1024
Bounded = Annotated[Count, Field(le=2**40)]
Ranks = Annotated[Count, Field(le=256)]
Replicas = Annotated[Count, Field(le=MAX_REPLICAS)]


class KvOffload(Settings):
    """CPU memory that keeps prefixes after the GPUs have evicted them."""

    size_gib: Annotated[Positive, Field(le=2**20)]
    """Its size for each replica, over all that replica's GPUs."""
    bandwidth_gb_per_s: Positive = 20.0
    """The bandwidth from CPU memory to each GPU. The default is about what PCIe 4.0 reaches."""


class Prefill(Settings):
    """A separate prefill pool. A key that is left out is as in the decode pool. But if one of the three parallel
    sizes is stated, the other two are 1, and with other sizes or another GPU the KV cache is sized anew."""

    replicas: Annotated[Replicas, DEFAULT_DEPENDS] = 1
    """The number of prefill replicas. A plan searches it. Elsewhere it is by default 1."""
    gpu: Annotated[Text, AfterValidator(lambda name: listed_gpu(name).name)] | None = None
    """Another GPU from docs/gpus.md. It needs a latency model from the catalog."""
    tensor_parallel: Ranks | None = None
    """The tensor-parallel size."""
    data_parallel: Ranks | None = None
    """The data-parallel ranks of a replica."""
    expert_parallel: Ranks | None = None
    """The expert-parallel size."""
    max_num_seqs: Bounded | None = None
    """The maximum number of requests that run at once."""
    max_num_batched_tokens: Bounded | None = None
    """The token budget of a step."""
    chunked_prefill: bool | None = None
    """Split long prompts over several steps."""
    prefix_caching: bool | None = None
    """Reuse the KV cache of shared prefixes."""
    routing: Routing | None = None
    """How requests are assigned to prefill replicas."""
    kv_blocks: Bounded | None = None
    """The size of each rank's KV cache, in blocks."""
    device_memory_gib: Positive | None = None
    """The memory of each GPU, as CUDA reports it."""
    memory_utilization: Annotated[Positive, Field(le=1)] | None = None
    """The share of GPU memory that the engine uses."""
    link: Link | None = None
    """The interconnect of a replica's GPUs."""

    def is_open(self) -> bool:
        """Whether its size is left to a plan."""
        return "replicas" not in self.model_fields_set
