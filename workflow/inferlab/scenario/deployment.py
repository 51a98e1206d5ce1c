"""The deployment, as a user states it. What is left out is resolved by `Scenario.of`."""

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
from inferlab.scenario.speculation import Speculation
from inferlab.scenario.traffic import MAX_TOKENS, Tokens
from inferlab.serving.versions import EngineVersion
from inferlab.settings import AnyCase, Count, Natural
from inferlab.timings.settings import FrontEnd

MAX_REPLICAS, MAX_RANKS, MAX_COMBINATIONS = 1024, 8192, 512
Routing = Literal["random", "round_robin", "least_loaded", "prefix_aware"]
ROUTED = {
    "random": "routed at random, as a Kubernetes service does",
    "round_robin": "routed round-robin",
    "least_loaded": "routed to the replica with the fewest in flight",
    "prefix_aware": "routed to the replica that has cached their longest prefix, unless it is overloaded",
}
Bounded = Annotated[Count, Field(le=2**40)]
Ranks = Annotated[Count, Field(le=256)]


class Deployment(Memory):
    engine: AnyCase[Literal["vllm", "inferlab"]] | None = None
    """It sets the defaults and the flags of the answer. By default the one that the timings are of: `inferlab` for
    a profile, the server itself for one that was fitted, and otherwise `vllm`."""
    engine_version: EngineVersion | None = None
    """Any vLLM from 0.8, by default the catalog's 0.24. It sets overheads, memory, defaults and flags."""
    replicas: Annotated[Count, Field(le=MAX_REPLICAS)] = 1
    routing: AnyCase[Routing] = "random"
    """`random` is what a Kubernetes service does. `prefix_aware` picks the replica whose cache holds the longest
    prefix, unless that replica is overloaded."""
    seed: Natural = 0
    """Of the router's random draws."""
    tensor_parallel: Ranks = 1
    data_parallel: Ranks = 1
    """Ranks of a replica, each with its own sequence cap, token budget and KV cache, and each on
    `tensor_parallel` GPUs. They share a model's experts, and then step together."""
    expert_parallel: Ranks = 1
    """The groups of a replica's GPUs between which the experts are divided. vLLM takes 1 or all the GPUs."""
    max_num_seqs: Bounded | None = None
    max_num_batched_tokens: Bounded | None = None
    """The most requests that run at once, and the token budget of a step. By default those of the server that the
    timings were fitted to, or else the engine's own. Those of `vllm` depend on the GPU and the version, as
    docs/commands.md lists them: 1,024 and 8,192 on an H100. Those of `inferlab` are 128 and 2,048."""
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
    link: Link | None = None
    """By default that of the timings' GPU if it is a known one, and else PCIe."""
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
        if self.replicas * self.data_parallel > MAX_RANKS:
            raise ValueError(f"replicas times data_parallel is above the limit of {MAX_RANKS:,}")
        return self

    def parallelism(self) -> Parallelism:
        return Parallelism(self.tensor_parallel, self.data_parallel, self.expert_parallel)

    def gpu_count(self) -> int:
        return self.replicas * self.parallelism().gpus()

    def stated(self) -> dict[str, Any]:
        """Its keys that the user wrote."""
        return self.model_dump(mode="json", include=set(Deployment.model_fields), exclude_unset=True)


SWEEPABLE = [name for name in Deployment.model_fields if name not in ("link", "front_end", "speculation")]


class Deployments(Deployment):
    """Where a key has a list, every combination is meant. The field itself then holds the first value."""

    usual_sweeps: ClassVar[dict[str, list[int]]] = {}
    """For the keys that are left out."""
    _sweeps: dict[str, list[Any]] = PrivateAttr(default_factory=dict)

    @model_validator(mode="wrap")
    @classmethod
    def _take_sweeps(cls, data: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(data, dict):
            return validate(data)
        data = cls.usual_sweeps | data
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
    valid = {getattr(Deployment.model_validate({name: value}), name) for value in values}
    return sorted(valid, key=lambda value: (value is not None, value))
