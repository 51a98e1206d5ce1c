"""A deployment's prefill pool and host memory, as a user states them."""

from typing import Annotated

from pydantic import AfterValidator, Field

from inferlab.architecture.gpus import listed_gpu
from inferlab.architecture.link import Link
from inferlab.scenario.routing import Routing
from inferlab.settings import Count, Positive, Settings, Text

MAX_REPLICAS = 1024
Bounded = Annotated[Count, Field(le=2**40)]
Ranks = Annotated[Count, Field(le=256)]
Replicas = Annotated[Count, Field(le=MAX_REPLICAS)]


class KvOffload(Settings):
    """Host memory that keeps prefixes after the GPUs have evicted them."""

    size_gib: Annotated[Positive, Field(le=2**20)]
    """For each replica, over all its GPUs."""
    bandwidth_gb_per_s: Positive = 20.0
    """From host memory to each GPU. The default is about what PCIe 4.0 reaches."""


class Prefill(Settings):
    """A pool that only prefills. The other keys then describe the decode pool, and whatever this leaves out."""

    replicas: Replicas = 1
    """A plan searches this unless it is stated."""
    gpu: Annotated[Text, AfterValidator(lambda name: listed_gpu(name).name)] | None = None
    """Another of the GPUs in docs/gpus.md, with timings from the catalog."""
    tensor_parallel: Ranks | None = None
    data_parallel: Ranks | None = None
    expert_parallel: Ranks | None = None
    """Where one of these three is stated, the others are 1."""
    max_num_seqs: Bounded | None = None
    max_num_batched_tokens: Bounded | None = None
    chunked_prefill: bool | None = None
    prefix_caching: bool | None = None
    routing: Routing | None = None
    kv_blocks: Bounded | None = None
    device_memory_gib: Positive | None = None
    memory_utilization: Annotated[Positive, Field(le=1)] | None = None
    link: Link | None = None

    def is_open(self) -> bool:
        """Whether its size is left to a plan."""
        return "replicas" not in self.model_fields_set
