"""How vLLM divides its cache into blocks (`v1/core/kv_cache_utils.py`), which decides what it can start with."""

import math
from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from inferlab.architecture.sizing import LayerCache, Sizing
from inferlab.serving.cache_layout import CacheLayout
from inferlab.serving.launch import Launch
from inferlab.serving.versions import Version
from inferlab.serving.vllm_rules import Rule

STATE = -1  # in place of a window
ALIKE_COUNTS = 1.5  # kinds of layers whose counts differ by less are padded to the largest


def _kept_window(layer: LayerCache, launch: Launch, version: Version) -> int | None:
    """Where blocks are not freed behind a window, its layer takes as many as one that attends to everything."""
    if "chunked" not in layer.kind:
        return layer.window if Rule.WINDOWS_FREE_BLOCKS.holds(version) else None
    has_head = launch.drafting and launch.drafting.is_head()
    return layer.window if Rule.CHUNKS_FREE_BLOCKS.holds(version) and not has_head else None


@dataclass(frozen=True)
class Paging:
    """Layers form groups of one kind and of equal size, and a block holds a page for each layer of a group."""

    launch: Launch
    version: Version
    stated_block_size: int
    prefix_caching: bool
    pads_groups: bool = True
    frees_windows: bool = True

    @cached_property
    def _sizing(self) -> Sizing:
        sizing = self.launch.sizing
        kept = {
            each: each._replace(
                window=_kept_window(each, self.launch, self.version) if self.frees_windows else None
            )
            for each in set(sizing.layers)
        }
        return sizing._replace(layers=[kept[layer] for layer in sizing.layers])

    @cached_property
    def _token_bytes(self) -> dict[int | None, float]:
        """Of one layer, by its window."""
        bits, tp = self._sizing.kv_bits, self.launch.parallelism.tensor
        sizes = {
            (each.token_bytes(bits, tp), each.window or 0)
            for each in set(self._sizing.layers)
            if each.kv_heads
        }
        return {window or None: size for size, window in sorted(sizes)}

    @cached_property
    def _layer_counts(self) -> Counter[int | None]:
        layers = self._sizing.layers
        return Counter(
            [each.window for each in layers if each.kv_heads] + [STATE for each in layers if each.state_bytes]
        )

    @cached_property
    def _group_layers(self) -> int:
        fewest, most = min(self._layer_counts.values()), max(self._layer_counts.values())
        return most if most < ALIKE_COUNTS * fewest else fewest

    @cached_property
    def _padded(self) -> Sizing:
        """The last group of a kind is filled up with layers that take memory and hold nothing."""
        layers = self._sizing.layers
        kinds = {
            each.window if each.kv_heads else STATE: each
            for each in layers
            if each.kv_heads or each.state_bytes
        }
        padding = [
            layer
            for kind, layer in kinds.items()
            for _ in range(-self._layer_counts[kind] % self._group_layers)
        ]
        return self._sizing._replace(layers=layers + padding) if self.pads_groups else self._sizing

    def token_bytes(self) -> int:
        """Of all layers on one GPU, by which vLLM turns the cache's bytes into tokens."""
        return self._padded.token_bytes(self.launch.parallelism.tensor)

    def tokens(self, cache_bytes: float) -> int | None:
        """In whole blocks. None for a model without attention."""
        if not self.token_bytes():
            return None
        return self.block_size * max(0, int(cache_bytes // (self.block_size * self.token_bytes())))

    def requests(self, cache_bytes: float, context: int) -> int:
        """How many of that length can be decoded at once."""
        tp = self.launch.parallelism.tensor
        each = self._padded.kv_bytes(context, tp) + self._states() * self._padded.state_bytes(tp)
        return max(0, int(cache_bytes // each))

    @cached_property
    def block_size(self) -> int:
        """A page must hold a recurrent state. For the prefix cache it is rounded up to a power of two, since
        traces name their prefixes by such spans."""
        state_bytes = max(each.state_bytes for each in self._sizing.layers) / self.launch.parallelism.tensor
        if not state_bytes or not Rule.BLOCK_HOLDS_A_STATE.holds(self.version):
            return self.stated_block_size
        multiple = math.ceil(state_bytes / max(self._token_bytes.values()) / self.stated_block_size)
        return self.stated_block_size * (
            1 << (multiple - 1).bit_length() if self.prefix_caching else multiple
        )

    def _states(self) -> int:
        """A request keeps one for each drafted token too, and one more for the prefix cache."""
        return 1 + self.prefix_caching + (self.launch.drafting.k if self.launch.drafting else 0)

    def _page_bytes(self) -> float:
        return self.block_size * max(self._token_bytes.values())

    def blocks(self, cache_bytes: float) -> int:
        """vLLM's `num_gpu_blocks`."""
        return max(0, int(cache_bytes // (self._group_layers * self._page_bytes())))

    def _group_blocks(self, window: int | None, context: int) -> int:
        if window == STATE:
            return self._states()
        page_tokens = self._page_bytes() / self._token_bytes[window]
        if window is None:
            return math.ceil(context / page_tokens)
        return math.ceil(min(context, window - 1 + self.launch.max_num_batched_tokens) / page_tokens) + 1

    def request_blocks(self, context: int) -> int:
        """The most that one request can take."""
        return sum(
            math.ceil(count / self._group_layers) * self._group_blocks(window, context)
            for window, count in self._layer_counts.items()
        )

    def longest_context(self, cache_bytes: float, most: int) -> int:
        return bisect_right(range(1, most + 1), self.blocks(cache_bytes), key=self.request_blocks)

    def layout(self, max_model_len: int) -> CacheLayout:
        layout = CacheLayout.of(self._padded, self.launch.parallelism.tensor, max_model_len)
        return layout._replace(state_tokens=self._states() * layout.state_tokens)
