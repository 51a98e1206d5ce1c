"""What tensor parallelism spends between ranks. It is an estimate from the link's stated figures."""

from typing import Annotated

from pydantic import Field

from inferlab.architecture.operators import ACTIVATION_BYTES, AllReduce
from inferlab.settings import Positive, Real, Settings


class Link(Settings):
    """An interconnect between GPUs. A key that is left out has PCIe's value. NVLink is ten to thirty times as
    fast."""

    bandwidth_gb_per_s: Positive = 16.0
    """The bandwidth of each GPU in one direction."""
    latency_us: Annotated[Real, Field(ge=0)] = 20.0
    """The latency of one hop."""

    def all_reduce_ms(self, operator: AllReduce, tokens: int) -> float:
        """A ring takes 2 (ranks - 1) hops, and each carries one rank's share of the activations."""
        hop_bytes = tokens * operator.values * ACTIVATION_BYTES / operator.ranks
        hop_ms = self.latency_us / 1e3 + hop_bytes / self.bandwidth_gb_per_s / 1e6
        return 2 * (operator.ranks - 1) * hop_ms

    def describe(self) -> str:
        figures = f"{self.bandwidth_gb_per_s:g} GB/s and {self.latency_us:g} µs"
        if self == Link():
            return f"a PCIe link of {figures} (the default; for NVLink, set link)"
        return f"a link of {figures}"
