"""A model's memory: its weights, and what its layers keep for each sequence."""

import math
from collections import Counter
from typing import Any, NamedTuple

from inferlab.architecture.shape import heads_split
from inferlab.errors import InputError
from inferlab.records.schema import INT, TEXT, columns, nullable

# A row for each group of like layers.
SIZING = columns(
    parameters=INT,
    active_parameters=INT,
    layers=INT,
    kind=TEXT,
    q_heads=INT,
    kv_heads=INT,
    head_values=INT,
    multi_head_values=INT,
    window=nullable(INT),
    state_bytes=INT,
)


class LayerCache(NamedTuple):
    kind: str
    q_heads: int = 0
    kv_heads: int = 0
    """One for a latent, which every rank holds whole."""
    head_values: int = 0
    """Keys and values of one head for one token."""
    multi_head_values: int = 0
    """What a token would take if every query head had its own."""
    window: int | None = None
    state_bytes: int = 0
    """A recurrent layer's, whatever the length."""

    def tokens(self, context: int) -> int:
        return min(context, self.window or context)


class Sizing(NamedTuple):
    """Bytes are those of one rank."""

    parameters: int
    active_parameters: int
    layers: list[LayerCache]

    def weight_bytes(self, bits: float, tp: int = 1) -> int:
        return math.ceil(self.parameters * bits / 8 / tp)

    def kv_bytes(self, context: int, bits: float = 16, tp: int = 1) -> int:
        """Of one sequence. Past one head a rank, heads are copied."""
        values = sum(
            each.tokens(context) * -(-each.kv_heads // tp) * each.head_values for each in self.layers
        )
        return math.ceil(values * bits / 8)

    def token_bytes(self, bits: float = 16, tp: int = 1) -> int:
        """Of a token that is still within every window."""
        return self.kv_bytes(1, bits, tp)

    def multi_head_bytes(self, context: int, bits: float = 16) -> int:
        """The same layers with no shared heads, latents or windows, on one device."""
        return math.ceil(context * sum(each.multi_head_values for each in self.layers) * bits / 8)

    def state_bytes(self, tp: int = 1) -> int:
        return -(-sum(each.state_bytes for each in self.layers) // tp)

    def require_split(self, tp: int) -> None:
        for layer in self.layers:
            if layer.kv_heads and not heads_split(layer.q_heads, layer.kv_heads, tp):
                raise InputError(
                    f"Tensor parallelism {tp} does not divide {layer.q_heads} query heads "
                    f"and {layer.kv_heads} KV heads."
                )

    def rows(self) -> list[dict[str, Any]]:
        counts = {"parameters": self.parameters, "active_parameters": self.active_parameters}
        return [counts | {"layers": count} | layer._asdict() for layer, count in Counter(self.layers).items()]

    @classmethod
    def of(cls, table: Any) -> "Sizing":
        rows, layers = table.to_dict("records"), []
        for row in rows:
            row["window"] = None if math.isnan(row["window"]) else int(row["window"])
            layers += [LayerCache(*(row[name] for name in LayerCache._fields))] * row["layers"]
        return cls(rows[0]["parameters"], rows[0]["active_parameters"], layers)
