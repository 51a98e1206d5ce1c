"""The setting `routing`, and each router in words."""

from typing import Annotated, Literal

from pydantic import Field

from inferlab.settings import Natural, Settings, spelled_as

ROUTED = {
    "random": "routed at random, as a Kubernetes service does",
    "round_robin": "routed round-robin",
    "least_loaded": "routed to the replica with the fewest in flight",
    "prefix_aware": "routed to the replica that has cached their longest prefix, unless it is overloaded",
    "llm_d": "routed by llm-d's default prefix, queue and KV cache scorers",
    "llm_d_precise": "routed by llm-d's precise prefix, queue and KV cache scorers",
    "llm_d_load": "routed by llm-d's queue and KV cache scorers",
    "cache_aware": "routed by sglang-router's cache_aware policy",
    "dynamo_kv": "routed by Dynamo's KV router",
    "session": "routed by production-stack's hash of their session",
    "vllm_balancer": "routed by vLLM's own balancer between data-parallel ranks",
}
RouterName = Literal[
    "random",
    "round_robin",
    "least_loaded",
    "prefix_aware",
    "llm_d",
    "llm_d_precise",
    "llm_d_load",
    "cache_aware",
    "dynamo_kv",
    "session",
    "vllm_balancer",
]
Routing = Annotated[RouterName, spelled_as({"cache_aware": "sglang_router", "dynamo_kv": "dynamo"})]
Weight = Annotated[Natural, Field(le=1000)]


class LlmDWeights(Settings):
    """The weights of llm-d's scorers, as in its EndpointPickerConfig. Only the `llm_d` routers use them."""

    prefix: Weight = 3
    """The weight of the share of the prompt that a replica has cached."""
    queue: Weight = 2
    """The weight of a short queue."""
    kv_cache: Weight = 2
    """The weight of the share of the KV cache that is free."""

    def in_order(self) -> tuple[int, int, int]:
        return self.prefix, self.queue, self.kv_cache
