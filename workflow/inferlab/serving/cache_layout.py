"""How much KV cache a sequence takes, where some layers have a window or a recurrent state."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from inferlab.architecture.sizing import Sizing

LEAST_GROWING_SHARE = 1 / 64


class CacheLayout(NamedTuple):
    """How a sequence's cache grows, in tokens of all layers.

    Only the layers that attend to everything take blocks as they go. For a window or a recurrent state, a
    request sets aside at once all that it will need, where vLLM takes a window's blocks as it fills.
    """

    full_share: float = 1
    windows: tuple[tuple[int, float], ...] = ()
    """Each with the share of its layers."""
    state_tokens: float = 0

    @classmethod
    def of(cls, sizing: Sizing, tp: int, max_model_len: int) -> "CacheLayout":
        whole, by_window = sizing.token_bytes(tp), Counter[int | None]()
        for layer in sizing.layers:
            window = layer.window if layer.window and layer.window < max_model_len else None
            by_window[window] += round(layer.token_bytes(sizing.kv_bits, tp))
        windows = tuple((window, size / whole) for window, size in by_window.items() if window)
        full_share = 1 - sum(share for _, share in windows)
        return cls(full_share, windows, sizing.state_bytes(tp) / whole)

    def growing_share(self) -> float:
        """Of a block, in the pool's unit. Where every layer has a window, a sliver stands for growth."""
        return max(self.full_share, LEAST_GROWING_SHARE)

    def reserves(self) -> bool:
        return bool(self.windows or self.state_tokens)

    def tokens(self, lengths: ArrayLike, block_size: int = 0) -> NDArray[np.float64]:
        """A window spans one block more than its length."""
        in_windows = sum(share * np.minimum(lengths, window + block_size) for window, share in self.windows)
        return np.asarray(self.full_share * np.asarray(lengths) + in_windows + self.state_tokens, float)

    def moved_tokens(self, prompt_tokens: int, cached_tokens: int) -> float:
        """To a replica that has that many of the prompt's."""
        missing = prompt_tokens - cached_tokens
        in_windows = sum(share * min(missing, window) for window, share in self.windows)
        return self.full_share * missing + in_windows + self.state_tokens

    def reserved_blocks(self, lengths: NDArray[np.int64], block_size: int) -> NDArray[np.int64]:
        beside = self.tokens(lengths, block_size) / self.growing_share() - lengths
        return np.ceil(beside / block_size).clip(0).astype(np.int64)
