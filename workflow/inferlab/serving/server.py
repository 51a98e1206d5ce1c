"""The replicas that are simulated, with every default resolved."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from inferlab.serving.acceptance import Acceptance
from inferlab.serving.blocks import BlockPool
from inferlab.serving.cache_layout import CacheLayout
from inferlab.serving.limits import rejections
from inferlab.serving.load import Ints
from inferlab.serving.prefix_cache import PrefixCache
from inferlab.serving.scheduler import Scheduler

UNLIMITED = 2**60


@dataclass(frozen=True, kw_only=True)
class SimulatedServer:
    max_num_seqs: int
    max_num_batched_tokens: int
    drafting_tokens: int = 0
    """Of that budget, set aside for a draft model."""
    replicas: int = 1
    ranks: int = 1
    """Of a replica, which step together. Each has the limits and the cache here."""
    routing: str = "random"
    seed: int = 0
    policy: type[Scheduler] = Scheduler
    max_model_len: int = UNLIMITED
    block_size: int = 16
    kv_blocks: int | None = None
    """None never fills."""
    cache: CacheLayout = field(default_factory=CacheLayout)
    prefix_caching: bool = True
    prefix_span_tokens: int = 512
    shared_prefix_tokens: int = 0
    request_ms: float = 0
    prompt_token_us: float = 0
    output_token_us: float = 0
    async_scheduling: bool = False
    acceptance: Acceptance | None = None
    """None where it does not speculate."""
    keeps_timeline: bool = False
    step_by_step: bool = False

    def _scheduled_tokens(self) -> int:
        return max(1, self.max_num_batched_tokens - self.drafting_tokens)

    def seats(self) -> int:
        """The most requests that can run at once on a replica."""
        return self.ranks * min(self.max_num_seqs, self._scheduled_tokens())

    def pool_blocks(self) -> int | None:
        return self.kv_blocks and int(self.kv_blocks / self.cache.growing_share())

    def new_scheduler(self) -> Scheduler:
        blocks = self.pool_blocks() or UNLIMITED
        if self.prefix_caching:
            pool: BlockPool = PrefixCache(blocks, self.block_size, self.prefix_span_tokens)
        else:
            pool = BlockPool(blocks, self.block_size)
        return self.policy(self.max_num_seqs, self._scheduled_tokens(), pool)

    def reserved_blocks(self, prompts: Ints, outputs: Ints) -> Ints:
        """Of the pool, beside those that grow with the request."""
        return self.cache.reserved_blocks(prompts + outputs - 1, self.block_size)

    def rejections(self, prompts: Ints, outputs: Ints) -> NDArray[np.int8]:
        reserved = self.reserved_blocks(prompts, outputs) if self.cache.reserves() else 0
        room = (self.pool_blocks() or math.inf) - reserved
        return rejections(prompts, outputs, self.max_model_len, room * self.block_size)
