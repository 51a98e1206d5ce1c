"""What a network asks of attention.

T is the step's new tokens, H the query heads, K the KV heads and D the head size.
"""

from typing import NamedTuple, Protocol

from torch import Tensor


class Scoring(NamedTuple):
    """How one layer turns queries and keys into weights."""

    scale: float
    window: int | None = None
    """How many keys a query sees, its own among them."""
    softcap: float | None = None
    sinks: Tensor | None = None  # [H]

    @property
    def has_fused_kernel(self) -> bool:
        return self.softcap is None and self.sinks is None


class Attend(Protocol):
    def __call__(self, layer: int, q: Tensor, kv: Tensor, scoring: Scoring) -> Tensor:
        """Store kv [T, 2K, D], and return the attention of q [T, H, D] as [T, H, D]."""


class Kernel(Protocol):
    """Attention over a packed step whose keys are stored. It is planned once, for all layers of one window."""

    def __call__(self, layer: int, q: Tensor, scoring: Scoring) -> Tensor: ...
