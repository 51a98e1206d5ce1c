"""The server that is simulated."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from inferlab.architecture.sizing import Sizing
from inferlab.scenario.settings import MAX_TOKENS, Routing
from inferlab.serving.acceptance import Acceptance
from inferlab.serving.limits import rejection
from inferlab.timings.settings import FrontEnd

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

    def tokens(self, length: int, block_size: int = 0) -> float:
        """A window spans one block more than its length."""
        in_windows = sum([share * min(length, window + block_size) for window, share in self.windows])
        return self.full_share * length + in_windows + self.state_tokens

    def reserved_blocks(self, length: int, block_size: int) -> int:
        return max(
            0, math.ceil((self.tokens(length, block_size) / self.growing_share() - length) / block_size)
        )


@dataclass(frozen=True)
class Server:
    replicas: int = 1
    ranks: int = 1
    """Of a replica, which step together. Each has the limits and the cache below."""
    routing: Routing = "round_robin"
    max_num_seqs: int = 128
    max_num_batched_tokens: int = 2048
    max_model_len: int = MAX_TOKENS
    block_size: int = 16
    kv_blocks: int | None = None
    """None never fills."""
    cache: CacheLayout = field(default_factory=CacheLayout)
    prefix_caching: bool = True
    prefix_span_tokens: int = 512
    shared_prefix_tokens: int = 0
    front_end: FrontEnd = field(default_factory=FrontEnd)
    async_scheduling: bool = False
    acceptance: Acceptance | None = None
    """None where it does not speculate."""

    def seats(self) -> int:
        """The most requests that can run at once, on all replicas."""
        return self.replicas * self.ranks * min(self.max_num_seqs, self.max_num_batched_tokens)

    def pool_blocks(self) -> int | None:
        return self.kv_blocks and int(self.kv_blocks / self.cache.growing_share())

    def reserved_blocks(self, prompt: int, output: int) -> int:
        """Of the pool, beside those that grow with the request."""
        if not self.cache.windows and not self.cache.state_tokens:
            return 0
        return self.cache.reserved_blocks(prompt + output - 1, self.block_size)

    def rejection(self, prompt: int, output: int) -> str | None:
        room = (self.pool_blocks() or math.inf) - self.reserved_blocks(prompt, output)
        return rejection(prompt, output, self.max_model_len, room * self.block_size)
