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
    kv_cache: KvCache = None
    """Both are by default the checkpoint's, or those that the entry of `timings` states. With the catalog they
    change speed and memory, and `fp32` is refused. With measured timings they change memory only."""

    def applied_to(self, sizing: "Sizing") -> "Sizing":
        return sizing.stored_as(self.weights, KV_BITS[self.kv_cache] if self.kv_cache else None)


class Memory(Precisions):
    device_memory_gib: Positive | None = None
    """Of each GPU as CUDA reports it, which is less than the nameplate. By default that of the timings' GPU if it
    is a known one."""
    memory_utilization: Annotated[Positive, Field(le=1)] | None = None
    """The share of it that the engine uses. By default 0.92 from vLLM 0.20, and otherwise 0.9. For SGLang it is
    `--mem-fraction-static`, and for TensorRT-LLM the share of what is free after loading."""
    reserved_gib: Annotated[Real, Field(ge=0)] | None = None
    """What the engine takes of that share beside the weights and the KV cache. By default vLLM's activations,
    non-torch memory and CUDA graphs are worked out, and `inferlab` takes 1."""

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
