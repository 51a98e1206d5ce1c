"""What fits on a device."""

from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from inferlab.settings import Positive, Real, Settings

if TYPE_CHECKING:
    from inferlab.architecture.sizing import Sizing

Bits = Annotated[Positive, Field(le=64)]


class Memory(Settings):
    device_memory_gib: Positive | None = None
    """Of each GPU. The cache gets what the weights and `reserved_gib` leave of the share in use."""
    memory_utilization: Annotated[Positive, Field(le=1)] = 0.9
    reserved_gib: Annotated[Real, Field(ge=0)] = 1.0
    """An allowance for activations and the runtime."""
    weight_bits: Bits = 16.0
    """Precision sizes memory only. Speed comes from the timings."""
    kv_bits: Bits = 16.0

    def how_many_fit(self, sizing: "Sizing", tp: int, rank_bytes: int) -> int | None:
        """Of something that takes that much on each rank, beside the weights."""
        if self.device_memory_gib is None:
            return None
        usable = (self.device_memory_gib * self.memory_utilization - self.reserved_gib) * 2**30
        return max(0, int((usable - sizing.weight_bytes(self.weight_bits, tp)) // rank_bytes))

    def describe(self, sizing: "Sizing", context: int, batch: int, tp: int) -> dict[str, float | None]:
        """Bytes are those of the whole batch on all ranks, unless their name says `rank`."""
        sizing.require_split(tp)
        rank_bytes, multi_head = (
            sizing.kv_bytes(context, self.kv_bits, tp),
            sizing.multi_head_bytes(context, self.kv_bits),
        )
        return {
            "parameters": sizing.parameters,
            "active_parameters": sizing.active_parameters,
            "weight_bytes": sizing.weight_bytes(self.weight_bits),
            "rank_weight_bytes": sizing.weight_bytes(self.weight_bits, tp),
            "context": context,
            "batch": batch,
            "tensor_parallel": tp,
            "kv_token_bytes": sizing.token_bytes(self.kv_bits, tp) * tp,
            "kv_cache_bytes": rank_bytes * batch * tp,
            "rank_kv_cache_bytes": rank_bytes * batch,
            "multi_head_kv_cache_bytes": multi_head * batch,
            "kv_saving_pct": 100 * (1 - rank_bytes * tp / multi_head) if multi_head else None,
            "state_bytes": sizing.state_bytes() * batch,
            "requests_that_fit": self.how_many_fit(sizing, tp, rank_bytes + sizing.state_bytes(tp)),
        }
