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
from inferlab.settings import Count, Natural, spelled_as
from inferlab.timings.settings import FleetSeen, FrontEnd

MAX_RANKS, MAX_COMBINATIONS = 8192, 512
_ENGINE_SPELLINGS = {"trtllm": "tensorrt_llm trt_llm"}
EngineName = Annotated[Literal["vllm", "sglang", "trtllm", "inferlab"], spelled_as(_ENGINE_SPELLINGS)]
PARALLELISM = ("tensor_parallel", "data_parallel", "expert_parallel")


class Deployment(Memory):
    engine: EngineName | None = None
    """It sets the scheduler, the memory, the defaults, the flags and the catalog's kernels. By default the one that the
    timings are of: `inferlab` for a profile, the server itself for one that was fitted, and otherwise `vllm`."""
    engine_version: EngineVersion | None = None
    """Any vLLM from 0.8, by default the catalog's 0.24. It sets overheads, memory, defaults and flags. The other
    engines have one version each."""
    replicas: Replicas = 1
    """On timings from a fleet's log or metrics, by default that fleet's, as is `routing`."""
    autoscale: Autoscale | None = None
    routing: Routing = "random"
    """`random` is what a Kubernetes service does. `least_loaded` and `prefix_aware` are ideal routers, and those after
    them are real ones, which docs/routers.md describes."""
    llm_d_weights: LlmDWeights = Field(default_factory=LlmDWeights)
    seed: Natural = 0
    """Of the router's random draws."""
    tensor_parallel: Ranks = 1
    data_parallel: Ranks = 1
    """Ranks of a replica, each with its own sequence cap, token budget and KV cache, and each on
    `tensor_parallel` GPUs. They share a model's experts, and then step together."""
    expert_parallel: Ranks = 1
    """The groups of a replica's GPUs between which the experts are divided. vLLM takes only 1 or all the GPUs."""
    max_num_seqs: Bounded | None = None
    max_num_batched_tokens: Bounded | None = None
    """The most requests that run at once, and the token budget of a step. By default those of the server that the
    timings were fitted to, or else the engine's own. Those of `vllm` depend on the GPU and the version, as
    docs/commands.md lists them: 1,024 and 8,192 on an H100. Those of `inferlab` are 128 and 2,048."""
    chunked_prefill: bool | None = None
    """Only `trtllm` can do without, and by default does. It then rejects a prompt above `max_num_batched_tokens`."""
    max_tokens: Tokens | None = None
    """The length of answer that clients allow. SGLang and TensorRT-LLM set KV cache aside for it. By default the
    longest answer of the traffic."""
    max_model_len: Tokens | None = None
    """A longer request is rejected. By default that of the server that the timings were fitted to, or else the
    model's context."""
    block_size: Annotated[Count, Field(le=8192)] = 16
    kv_blocks: Bounded | None = None
    """Of each data-parallel rank. By default what the device's memory leaves. Where that is not known, give this
    or `device_memory_gib`."""
    prefix_caching: bool | None = None
    """By default on, except for recurrent layers before vLLM 0.26, and for `inferlab`, which has no prefix cache."""
    shared_prefix_tokens: Annotated[Natural, Field(le=MAX_TOKENS)] | None = None
    """Of each prompt, found in the prefix cache, where the trace has neither `hash_ids` nor `cached_tokens`."""
    kv_offload: KvOffload | None = None
    """With `prefill`, it is that pool's."""
    link: Link | None = None
    """By default that of the timings' GPU if it is a known one, and else PCIe."""
    prefill: Prefill | None = None
    kv_link: Link | None = None
    """Of each GPU, for the keys and values that go from `prefill` to the decode pool. By default the catalog's network
    between nodes: 50 GB/s on an H100."""
    front_end: FrontEnd | None = None
    async_scheduling: bool | None = None
    """Each step is scheduled while the one before runs, so a new request waits a step longer. By default the
    catalog's timings have vLLM's front end and this, and measured ones have neither."""
    speculation: Speculation | None = None
    run_if_gate_fails: bool = False
    """Replay on timings that fail the predictor gate, and mark the numbers. Impossible timings never run."""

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
        return self.model_dump(mode="json", include=set(Deployment.model_fields), exclude_unset=True)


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
        own.deployments()
        return own

    @model_serializer(mode="wrap")
    def _with_sweeps(self, serialize: SerializerFunctionWrapHandler) -> Any:
        return {name: self._sweeps.get(name, value) for name, value in serialize(self).items()}

    def swept(self) -> list[str]:
        return list(self._sweeps)

    def deployments(self) -> list[Deployment]:
        return [
            Deployment.model_validate(self.stated() | dict(zip(self._sweeps, values, strict=True)))
            for values in product(*self._sweeps.values())
        ]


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
