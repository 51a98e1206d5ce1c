"""What fits on a device."""

from typing import TYPE_CHECKING, Annotated, NamedTuple

from pydantic import Field

from inferlab.architecture.parallelism import Parallelism
from inferlab.architecture.precision import KV_BITS, KvCache, Weights
from inferlab.settings import Positive, Real, Settings

if TYPE_CHECKING:
    from inferlab.architecture.gpus import Gpu
    from inferlab.architecture.sizing import Sizing

GIB = 2**30


class Budget(NamedTuple):
    """How an engine divides the memory of each GPU."""

    memory_gib: float
    utilization: float
    weight_bytes: float
    """As they are loaded."""
    other_bytes: dict[str, float]
    """What else is set aside before the KV cache, by name."""

    def usable_bytes(self) -> float:
        return self.memory_gib * self.utilization * GIB

    def cache_bytes(self) -> float:
        """It is negative when the rest does not fit."""
        return self.usable_bytes() - self.weight_bytes - sum(self.other_bytes.values())


class Precisions(Settings):
    weights: Weights = None
    """The precision of the weights. By default that in the entry of `timings`, or else the checkpoint's. With the
    catalog it changes speed and memory, and `fp32` is refused. With a measured latency model it changes only
    memory."""
    kv_cache: KvCache = None
    """The precision of the KV cache. Its default and its effects are as for `weights`."""

    def applied_to(self, sizing: "Sizing") -> "Sizing":
        return sizing.stored_as(self.weights, KV_BITS[self.kv_cache] if self.kv_cache else None)


class Memory(Precisions):
    """The precisions and the GPU memory of a deployment, which decide the size of its KV cache."""

    device_memory_gib: Positive | None = None
    """The memory of each GPU as CUDA reports it, which is less than the nameplate. By default that of the latency
    model's GPU, if it is known."""
    memory_utilization: Annotated[Positive, Field(le=1)] | None = None
    """The share of GPU memory that the engine uses. By default 0.92 from vLLM 0.20, and 0.9 for earlier versions and
    `inferlab`. For SGLang it is `--mem-fraction-static`, by default computed as SGLang does. For TensorRT-LLM it is
    the share of what is free after loading, by default 0.9."""
    reserved_gib: Annotated[Real, Field(ge=0)] | None = None
    """The memory that the engine needs besides the weights and the KV cache: activations, CUDA graphs and non-torch
    memory. By default it is estimated for the engine and the model, and is 1 for `inferlab`."""

    def memory_gib(self, gpu: "Gpu | None") -> float | None:
        return self.device_memory_gib or (gpu.memory_gib if gpu else None)

    def describe(
        self, sizing: "Sizing", context: int, batch: int, parallelism: Parallelism
    ) -> dict[str, float | str | None]:
        """Bytes are those of the whole batch on all tensor-parallel ranks, unless their name says `rank`."""
        sizing, tp = self.applied_to(sizing), parallelism.tensor
        sizing.require_split(parallelism)
        rank_bytes, multi_head = sizing.kv_bytes(context, tp), sizing.multi_head_bytes(context)
        beyond = None
        if sizing.max_context and context > sizing.max_context:
            beyond = (
                f"a context of {context:,} is beyond the model's {sizing.max_context:,}, "
                "so a server would reject it"
            )
        return {
            "parameters": sizing.parameters,
            "active_parameters": sizing.active_parameters,
            "weight_bytes": sizing.weight_bytes(),
            "rank_weight_bytes": sizing.weight_bytes(parallelism),
            "context": context,
            "batch": batch,
            "tensor_parallel": tp,
            "kv_token_bytes": sizing.token_bytes(tp) * tp,
            "kv_cache_bytes": rank_bytes * batch * tp,
            "rank_kv_cache_bytes": rank_bytes * batch,
            "multi_head_kv_cache_bytes": multi_head * batch,
            "kv_saving_pct": 100 * (1 - rank_bytes * tp / multi_head) if multi_head else None,
            "state_bytes": sizing.state_bytes() * batch,
            "max_context": sizing.max_context,
            "kv_bits": sizing.kv_bits,
            "assumed": sizing.describe_precision(),
            "warning": beyond,
        }
