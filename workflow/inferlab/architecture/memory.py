"""What fits on a device."""

from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from inferlab.architecture.parallelism import Parallelism
from inferlab.architecture.precision import KV_BITS, KvCache, Weights
from inferlab.settings import Positive, Real, Settings

if TYPE_CHECKING:
    from inferlab.architecture.gpus import Gpu
    from inferlab.architecture.sizing import Sizing

GIB = 2**30


class Precisions(Settings):
    weights: Weights = None
    kv_cache: KvCache = None
    """Both are by default the checkpoint's, or those that the entry of `timings` states. With the catalog they
    change speed and memory, and `fp32` is refused. With measured timings they change memory only."""

    def applied_to(self, sizing: "Sizing") -> "Sizing":
        return sizing.stored_as(self.weights, KV_BITS[self.kv_cache] if self.kv_cache else None)


class Memory(Precisions):
    device_memory_gib: Positive | None = None
    """Of each GPU, by default that of the timings' GPU if it is a known one. The cache gets what the weights
    and `reserved_gib` leave of the share in use."""
    memory_utilization: Annotated[Positive, Field(le=1)] = 0.9
    reserved_gib: Annotated[Real, Field(ge=0)] = 1.0
    """An allowance for activations and the runtime."""

    def memory_gib(self, gpu: "Gpu | None") -> float | None:
        return self.device_memory_gib or (gpu.memory_gib if gpu else None)

    def cache_bytes(self, sizing: "Sizing", parallelism: Parallelism, memory_gib: float) -> float:
        """What the weights leave on each GPU. It is negative when they do not fit."""
        usable = (memory_gib * self.memory_utilization - self.reserved_gib) * GIB
        return usable - sizing.weight_bytes(parallelism)

    def describe(
        self, sizing: "Sizing", context: int, batch: int, tp: int, gpu: "Gpu | None" = None
    ) -> dict[str, float | str | None]:
        """Bytes are those of the whole batch on all ranks, unless their name says `rank`."""
        sizing, parallelism, memory_gib = self.applied_to(sizing), Parallelism(tp), self.memory_gib(gpu)
        sizing.require_split(parallelism)
        rank_bytes, multi_head = sizing.kv_bytes(context, tp), sizing.multi_head_bytes(context)
        fitting, beyond = None, None
        if memory_gib:
            room = self.cache_bytes(sizing, parallelism, memory_gib)
            fitting = max(0, int(room // (rank_bytes + sizing.state_bytes(tp))))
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
            "device_memory_gib": memory_gib,
            "requests_that_fit": fitting,
            "max_context": sizing.max_context,
            "kv_bits": sizing.kv_bits,
            "assumed": sizing.describe_precision(),
            "warning": beyond,
        }
