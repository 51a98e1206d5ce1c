"""The replicas that are simulated, with every default resolved."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from inferlab.serving.acceptance import Acceptance
from inferlab.serving.arrays import Ints
from inferlab.serving.blocks import BlockPool
from inferlab.serving.cache_layout import CacheLayout
from inferlab.serving.limits import StepLimits, rejections
from inferlab.serving.offload import OffloadingCache
from inferlab.serving.pool_order import PULL_AND_RERUN, PoolOrder
from inferlab.serving.prefix_cache import PrefixCache
from inferlab.serving.scaling import Scaling
from inferlab.serving.scheduler import Scheduler
from inferlab.serving.work import StepTimer

UNLIMITED = 2**60


class HostCache(NamedTuple):
    """Of each rank."""

    tokens: int
    token_s: float
    """To load one back."""


class Transfer(NamedTuple):
    """How long a token's keys and values occupy the network ports of the rank at each end."""

    sending_s: float
    receiving_s: float
    latency_s: float


class Unevenness(NamedTuple):
    """Of one replica, against a typical one."""

    slowdown: float = 1.0
    weight: float = 1.0
    """With which the router `random` draws it."""


def after_the_worst_loss(uneven: tuple[Unevenness, ...], replicas: int) -> tuple[Unevenness, ...]:
    """Those that are left of a fleet that shrinks. Losing an idle or a slow replica would cost it next to nothing."""
    left = list(uneven)
    while len(left) > replicas:
        slowdowns, weights = np.transpose(left)
        strains = slowdowns * weights
        second, most = np.sort(strains)[-2:]
        carried = (weights.sum() - weights) / np.where(strains == most, second, most)
        del left[np.lexsort((slowdowns, carried.round(9)))[0]]
    return tuple(left)


class PrefillPool(NamedTuple):
    server: "SimulatedServer"
    timer: StepTimer
    transfer: Transfer


@dataclass(frozen=True, kw_only=True)
class SimulatedServer:
    max_num_seqs: int
    max_num_batched_tokens: int
    drafting_tokens: int = 0
    """Of that budget, set aside for a draft model."""
    replicas: int = 1
    scaling: Scaling | None = None
    """With one, `replicas` is the most that it can have."""
    uneven: tuple[Unevenness, ...] = ()
    """Of the first replicas. The others are typical."""
    ranks: int = 1
    """Of a replica, which step together. Each has the limits and the cache here."""
    routing: str = "random"
    llm_d_weights: tuple[int, int, int] = (3, 2, 2)
    """Of its prefix, queue and KV cache scorers."""
    seed: int = 0
    policy: type[Scheduler] = Scheduler
    balancing: str = "vllm"
    """Between a replica's ranks, and for the router `vllm_balancer`."""
    max_tokens: int = 0
    """The length of answer that clients allow."""
    chunked_prefill: bool = True
    max_model_len: int = UNLIMITED
    block_size: int = 16
    kv_blocks: int | None = None
    """None never fills."""
    cache: CacheLayout = field(default_factory=CacheLayout)
    prefix_caching: bool = True
    host_cache: HostCache | None = None
    shared_prefix_tokens: int = 0
    request_ms: float = 0
    prompt_token_us: float = 0
    output_token_us: float = 0
    async_scheduling: bool = False
    acceptance: Acceptance | None = None
    """None where it does not speculate."""
    prefill: PrefillPool | None = None
    """With one, these replicas only decode."""
    is_prefill_pool: bool = False
    gets_prefills_at_once: bool = False
    """A decode pool by itself, as if prefills and their transfer took no time."""
    order: PoolOrder = PULL_AND_RERUN
    keeps_timeline: bool = False
    step_by_step: bool = False
    """It switches off the fast path, which must never change a result."""

    def in_both_pools(self, **changes: Any) -> "SimulatedServer":
        prefill = self.prefill and self.prefill._replace(server=replace(self.prefill.server, **changes))
        return replace(self, prefill=prefill, **changes)

    def each_replica(self) -> list[Unevenness]:
        return [*self.uneven, *[Unevenness()] * self.replicas][: self.replicas]

    def _scheduled_tokens(self) -> int:
        return max(1, self.max_num_batched_tokens - self.drafting_tokens)

    def seats(self) -> int:
        """The most requests that can run at once on a replica."""
        return self.ranks * min(self.max_num_seqs, self._scheduled_tokens())

    def pool_blocks(self) -> int | None:
        return self.kv_blocks and int(self.kv_blocks / self.cache.growing_share())

    def new_scheduler(self) -> Scheduler:
        blocks = self.pool_blocks() or UNLIMITED
        if self.prefix_caching and self.host_cache:
            pool: BlockPool = OffloadingCache(blocks, self.block_size, *self.host_cache)
        elif self.prefix_caching:
            pool = PrefixCache(blocks, self.block_size)
        else:
            pool = BlockPool(blocks, self.block_size)
        limits = (
            self.max_num_seqs,
            self._scheduled_tokens(),
            self.max_tokens,
            self.chunked_prefill,
            self.ranks,
        )
        return self.policy(StepLimits(*limits), pool)

    def reserved_blocks(self, prompts: Ints, outputs: Ints) -> Ints:
        """Of the pool, beside those that grow with the request."""
        return self.cache.reserved_blocks(prompts + outputs - 1, self.block_size)

    def rejections(self, prompts: Ints, outputs: Ints) -> NDArray[np.int8]:
        reserved = self.reserved_blocks(prompts, outputs) if self.cache.reserves() else 0
        room = (self.pool_blocks() or math.inf) - reserved
        longest_prompt = UNLIMITED if self.chunked_prefill or self.prefill else self.max_num_batched_tokens
        own = rejections(prompts, outputs, self.max_model_len, room * self.block_size, longest_prompt)
        if not self.prefill:
            return own
        return np.where(own, own, self.prefill.server.rejections(prompts, np.minimum(outputs, 1)))
