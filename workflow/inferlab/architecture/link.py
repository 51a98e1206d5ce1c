"""What tensor parallelism spends between ranks. It is an estimate from the link's stated figures."""

from typing import Annotated

from pydantic import Field

from inferlab.architecture.shape import ModelShape
from inferlab.settings import Positive, Real, Settings

ACTIVATION_BYTES = 2
ALL_REDUCES_A_LAYER = 2


class Link(Settings):
    """Between the GPUs of one replica. The default is PCIe; NVLink is ten to thirty times as fast."""

    bandwidth_gb_per_s: Positive = 16.0
    latency_us: Annotated[Real, Field(ge=0)] = 20.0
    """Of one hop."""

    def step_ms(self, shape: ModelShape, tp: int, tokens: int) -> float:
        """A ring all-reduce takes 2 (TP - 1) hops, and each carries 1 / TP of the activations."""
        hop_bytes = tokens * shape.hidden_size * ACTIVATION_BYTES / tp
        hop_ms = self.latency_us / 1e3 + hop_bytes / self.bandwidth_gb_per_s / 1e6
        return ALL_REDUCES_A_LAYER * shape.layers * 2 * (tp - 1) * hop_ms
