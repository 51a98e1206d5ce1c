"""The dimensions that decide what a step costs."""

from typing import Any, NamedTuple

from inferlab.errors import InputError


def heads_split(q_heads: int, kv_heads: int, tp: int) -> bool:
    return q_heads % tp == 0 and max(kv_heads, tp) % min(kv_heads, tp) == 0


class ModelShape(NamedTuple):
    family: str
    layers: int
    hidden_size: int
    q_heads: int
    kv_heads: int
    head_dim: int
    vocab_size: int
    experts: int
    max_context: int | None
    mlp_width: int = 0
    """Of all the experts that a token goes through."""
    short_layers: int = 0
    """Those that do not attend to the whole context: windowed, recurrent or with no attention."""
    window: int | None = None
    """Of the short layers that have one."""
    experts_per_token: int | None = None

    @classmethod
    def of(cls, table: Any) -> "ModelShape":
        row = table.astype(object).where(table.notna(), None).iloc[0]
        return cls(**{name: row[name] for name in cls._fields})

    def dimensions(self) -> str:
        """Equal for models whose steps cost the same."""
        ignored = ("max_context", "window", "experts_per_token")
        return ", ".join(f"{name} {value}" for name, value in self._asdict().items() if name not in ignored)

    def kv_values(self, tokens: int) -> int:
        """What the engine's store holds for that many tokens, in all layers."""
        return 2 * self.layers * self.kv_heads * self.head_dim * tokens

    def on_rank(self, tp: int) -> "ModelShape":
        """One rank's share. KV heads are replicated once there are more ranks than heads."""
        if not heads_split(self.q_heads, self.kv_heads, tp):
            raise InputError(
                f"Tensor parallelism {tp} does not divide this {self.family} model's "
                f"{self.q_heads} query heads and {self.kv_heads} KV heads."
            )
        return self._replace(
            q_heads=self.q_heads // tp,
            kv_heads=max(1, self.kv_heads // tp),
            vocab_size=-(-self.vocab_size // tp),
        )
