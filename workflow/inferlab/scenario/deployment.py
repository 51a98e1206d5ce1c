"""The deployment, as a user states it. What is left out is resolved by `Scenario.of`."""

import json
import math
from itertools import product
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    Field,
    ModelWrapValidatorHandler,
    PrivateAttr,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from inferlab.architecture.link import Link
from inferlab.architecture.memory import Memory
from inferlab.architecture.parallelism import Parallelism
from inferlab.scenario.autoscale import Autoscale
from inferlab.scenario.pools import Bounded, KvOffload, Prefill, Ranks, Replicas
from inferlab.scenario.routing import LlmDWeights, Routing
from inferlab.scenario.speculation import Speculation
from inferlab.scenario.traffic import MAX_TOKENS, Tokens
from inferlab.serving.versions import EngineVersion
from inferlab.settings import DEFAULT_DEPENDS, Count, Natural, spelled_as
from inferlab.timings.settings import FleetSeen, FrontEnd

MAX_RANKS, MAX_COMBINATIONS = 8192, 512
_ENGINE_SPELLINGS = {"trtllm": "tensorrt_llm trt_llm"}
EngineName = Annotated[Literal["vllm", "sglang", "trtllm", "inferlab"], spelled_as(_ENGINE_SPELLINGS)]
PARALLELISM = ("tensor_parallel", "data_parallel", "expert_parallel")


class Deployment(Memory):
    """The engine, its flags and the fleet, in a plan and in every entry of `replay`."""

    engine: EngineName | None = None
    """The inference engine, which sets the scheduler, the memory model, the default flags and the catalog's kernels.
    By default `inferlab` for a profile of inferlab's, the server itself for a fitted latency model, and otherwise
    `vllm`."""
    engine_version: EngineVersion | None = None
    """The version of vLLM, from 0.8, which sets its overheads, memory model and flags. By default 0.24. It is refused
    with another `engine`, since only one version of each is modelled."""
    replicas: Annotated[Replicas, DEFAULT_DEPENDS] = 1
    """The number of replicas. A plan searches it. Elsewhere it is by default that of the fleet whose log or metrics
    were fitted, or else 1."""
    autoscale: Autoscale | None = None
    """An autoscaler, in place of a fixed number of replicas."""
    routing: Annotated[Routing, DEFAULT_DEPENDS] = "random"
    """How requests are assigned to replicas. By default that of the fleet that was fitted, or else `random`, which is
    what a Kubernetes Service does. `least_loaded` and `prefix_aware` are ideal routers, and those after them are the
    real ones in docs/routers.md."""
    llm_d_weights: LlmDWeights = Field(default_factory=LlmDWeights)
    seed: Natural = 0
    """The seed of the router's random choices."""
    tensor_parallel: Annotated[Ranks, DEFAULT_DEPENDS] = 1
    """The tensor-parallel (TP) size. By default 1, and a plan sweeps it."""
    data_parallel: Annotated[Ranks, DEFAULT_DEPENDS] = 1
    """The data-parallel (DP) ranks of a replica. Each has `tensor_parallel` GPUs and its own batch limits and KV
    cache. The ranks of a mixture of experts share its experts and step together. By default 1. Unless this or
    `expert_parallel` is stated, a plan also tries each TP size of a mixture of experts as EP, and as DP with EP."""
    expert_parallel: Annotated[Ranks, DEFAULT_DEPENDS] = 1
    """The expert-parallel (EP) size. vLLM takes only 1 or all the GPUs of a replica. Its default is as for
    `data_parallel`."""
    max_num_seqs: Bounded | None = None
    """The maximum number of requests that run at once. A plan sweeps it. Elsewhere it is by default that of the
    server that was fitted, or else the engine's: 2,048 for SGLang and TensorRT-LLM, 128 for `inferlab`, and for vLLM
    as docs/commands.md lists by GPU and version, such as 1,024 on an H100."""
    max_num_batched_tokens: Bounded | None = None
    """The token budget of a step. A plan sweeps it. Elsewhere it is by default that of the server that was fitted, or
    else the engine's: 8,192 for TensorRT-LLM, 2,048 for `inferlab`, and for vLLM and SGLang by the GPU, such as 8,192
    on an H100."""
    chunked_prefill: bool | None = None
    """Split long prompts over several steps. By default on, except for `trtllm`, the only engine that can switch it
    off. That then rejects a prompt above `max_num_batched_tokens`."""
    max_tokens: Tokens | None = None
    """The answer length that clients allow, for which SGLang and TensorRT-LLM reserve KV cache. By default the
    longest answer of the traffic."""
    max_model_len: Tokens | None = None
    """The maximum tokens of prompt and answer together. A longer request is rejected. By default that of the server
    that was fitted, or else the model's context length."""
    block_size: Annotated[Count, Field(le=8192)] = 16
    """The tokens in a block of the KV cache."""
    kv_blocks: Bounded | None = None
    """The size of each data-parallel rank's KV cache, in blocks. By default that of the server that was fitted, or
    else what fits in the GPU's memory. Where that is unknown, give this or `device_memory_gib`."""
    prefix_caching: bool | None = None
    """Reuse the KV cache of shared prefixes. By default on, except for `inferlab`, which has no prefix cache, and for
    a model with recurrent layers on TensorRT-LLM or on vLLM before 0.26."""
    shared_prefix_tokens: Annotated[Natural, Field(le=MAX_TOKENS)] | None = None
    """The tokens of each prompt that hit the prefix cache, where the trace has neither `hash_ids` nor
    `cached_tokens`. By default as fitted to the log, or else 0."""
    kv_offload: KvOffload | None = None
    """CPU memory that extends the prefix cache. With `prefill`, it belongs to that pool. By default there is none."""
    link: Link | None = None
    """The interconnect of a replica's GPUs. By default that of the latency model's GPU if it is known, and else
    PCIe."""
    prefill: Prefill | None = None
    """A separate prefill pool, for disaggregated serving. The other keys then describe the decode pool."""
    kv_link: Link | None = None
    """Each GPU's link for KV transfers from `prefill` to the decode pool. By default the GPU's usual network between
    nodes, such as 50 GB/s for an H100."""
    front_end: FrontEnd | None = None
    """The API server's overheads. By default the engine's with the catalog, as fitted with a fitted latency model,
    and none with a profile or imported kernel timings."""
    async_scheduling: bool | None = None
    """Schedule each step while the one before it runs, so that a new request waits one step longer. With the catalog
    it is by default on, except for vLLM before 0.14 or with a draft model or n-gram lookup. It is as fitted with a
    fitted latency model, and otherwise off."""
    speculation: Speculation | None = None
    """Speculative decoding. By default there is none."""
    run_if_gate_fails: bool = False
    """Simulate even if the latency model failed validation, and flag the results. Physically impossible kernel
    timings are always refused."""

    @model_validator(mode="after")
    def _check_cache(self) -> Self:
        if self.kv_blocks and self.device_memory_gib:
            raise ValueError("give kv_blocks or device_memory_gib, not both")
        most = (self.autoscale and self.autoscale.max_replicas) or self.replicas
        if most * self.data_parallel > MAX_RANKS:
            raise ValueError(f"replicas times data_parallel is above the limit of {MAX_RANKS:,}")
        if self.kv_offload and (self.prefill_pool() or self).prefix_caching is False:
            raise ValueError("kv_offload extends the prefix cache, so it needs prefix_caching")
        self.prefill_pool()
        return self

    def prefill_pool(self) -> "Deployment | None":
        """As a deployment of its own."""
        if not self.prefill:
            return None
        own = self.prefill.model_dump(exclude={"gpu"}, exclude_none=True)
        unlike = {"prefill", "kv_link", "autoscale"}
        if own.keys() & set(PARALLELISM):
            unlike |= {*PARALLELISM, "kv_blocks"}
        if self.prefill.gpu or own.keys() & {"kv_blocks", "device_memory_gib"}:
            unlike |= {"kv_blocks", "device_memory_gib"} | ({"link"} if self.prefill.gpu else set())
        alike = (self.model_fields_set & Deployment.model_fields.keys()) - unlike
        return Deployment.model_validate({name: getattr(self, name) for name in alike} | own)

    def like(self, fleet: FleetSeen) -> Self:
        """With the replicas and the routing of a fitted fleet, where it states none."""
        seen = {"replicas": fleet.replicas, "routing": fleet.routing}
        return self.model_copy(
            update={
                name: value for name, value in seen.items() if value and name not in self.model_fields_set
            }
        )

    def at_its_largest(self) -> Self:
        """Under an autoscaler, `replicas` is then its maximum, and any that were stated are those at the start."""
        if not (own := self.autoscale) or not own.max_replicas:
            return self
        start = own.start_replicas or min(self.replicas, own.max_replicas)
        started = own.model_copy(update={"start_replicas": start})
        return self.model_copy(update={"replicas": own.max_replicas, "autoscale": started})

    def _may_be_vllm(self) -> bool:
        return self.engine in (None, "vllm")

    def require_versioned_engine(self) -> None:
        """Of what a user states. A plan also tries other engines on a deployment that has a version."""
        if self.engine_version and not self._may_be_vllm():
            raise ValueError(
                "engine_version is a version of vLLM, and `engine` is another, of which only one version is "
                "modelled: leave engine_version out"
            )

    def require_whole_policy(self) -> None:
        """Only a plan finds what is left out."""
        if self.autoscale and (missing := self.autoscale.missing()):
            raise ValueError(f"autoscale needs {' and '.join(missing)} here. A plan finds them for you")

    def parallelism(self) -> Parallelism:
        return Parallelism(self.tensor_parallel, self.data_parallel, self.expert_parallel)

    def prefill_gpus(self) -> int:
        if not (own := self.prefill):
            return 0
        if own.tensor_parallel or own.data_parallel or own.expert_parallel:
            return own.replicas * (own.tensor_parallel or 1) * (own.data_parallel or 1)
        return own.replicas * self.parallelism().gpus()

    def gpu_count(self) -> int:
        """Of both pools."""
        return self.replicas * self.parallelism().gpus() + self.prefill_gpus()

    def with_prefill(self, **keys: Any) -> Self:
        return self.model_copy(update={"prefill": (self.prefill or Prefill()).model_copy(update=keys)})

    def stated(self) -> dict[str, Any]:
        """Its keys that the user wrote."""
        keys = self.model_dump(mode="json", include=set(Deployment.model_fields), exclude_unset=True)
        return keys | {"engine_version": None} if self.engine_version and not self._may_be_vllm() else keys


SWEEPABLE = [
    name for name in Deployment.model_fields if name not in ("link", "kv_link", "front_end", "speculation")
]
MAPPINGS = ("prefill", "kv_offload", "llm_d_weights", "autoscale")


class Deployments(Deployment):
    """Where a key has a list, every combination is meant. The field itself then holds the first value."""

    usual_sweeps: ClassVar[dict[str, list[int]]] = {}
    """For the keys that are left out, unless `timings` are named: a fitted server keeps its own flags."""
    _sweeps: dict[str, list[Any]] = PrivateAttr(default_factory=dict)

    @model_validator(mode="wrap")
    @classmethod
    def _take_sweeps(cls, data: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(data, dict):
            return validate(data)
        data = ({} if data.get("timings") else cls.usual_sweeps) | data
        data |= {name: _combinations(data[name]) for name in MAPPINGS if isinstance(data.get(name), dict)}
        lists = {name: data[name] for name in SWEEPABLE if isinstance(data.get(name), list | tuple | range)}
        if empty := [name for name, values in lists.items() if not values]:
            raise ValueError(f"{empty[0]} is an empty list: give it at least one value")
        if (count := math.prod(map(len, lists.values()))) > MAX_COMBINATIONS:
            raise ValueError(f"{count} configurations are more than the limit of {MAX_COMBINATIONS}")
        sweeps = {name: _sorted_values(name, values) for name, values in lists.items()}
        own = validate(data | {name: values[0] for name, values in sweeps.items()})
        own._sweeps = {name: values for name, values in sweeps.items() if len(values) > 1}
        if own.kv_blocks and "tensor_parallel" in own._sweeps:
            raise ValueError("kv_blocks holds for one TP degree: give device_memory_gib instead")
        own.require_versioned_engine()
        own.deployments()
        return own

    @model_serializer(mode="wrap")
    def _with_sweeps(self, serialize: SerializerFunctionWrapHandler) -> Any:
        return {name: self._sweeps.get(name, value) for name, value in serialize(self).items()}

    def _may_be_vllm(self) -> bool:
        return super()._may_be_vllm() or any(
            each in (None, "vllm") for each in self._sweeps.get("engine", ())
        )

    def swept(self) -> list[str]:
        return list(self._sweeps)

    def deployments(self) -> list[Deployment]:
        every = [
            Deployment.model_validate(self.stated() | dict(zip(self._sweeps, values, strict=True)))
            for values in product(*self._sweeps.values())
        ]
        # A sweep of vLLM's versions gives each other engine only once.
        return list({json.dumps(each.stated()): each for each in every}.values())


def _sorted_values(name: str, values: list[Any]) -> list[Any]:
    """Sorted, so that reordering a sweep reruns nothing."""
    valid = [Deployment.model_validate({name: value}).stated()[name] for value in values]
    if name in MAPPINGS:
        by_text = {json.dumps(each, sort_keys=True): each for each in valid}
        return [by_text[text] for text in sorted(by_text)]
    return sorted(set(valid), key=lambda value: (value is not None, value))


def _combinations(mapping: dict[str, Any]) -> list[dict[str, Any]]:
    """Of the lists within it."""
    lists = {
        name: each if isinstance(each, list | tuple | range) else [each] for name, each in mapping.items()
    }
    if math.prod(map(len, lists.values())) > MAX_COMBINATIONS:
        raise ValueError(f"the lists make more configurations than the limit of {MAX_COMBINATIONS}")
    return [dict(zip(lists, values, strict=True)) for values in product(*lists.values())]
