"""How SGLang 0.5.14 divides a GPU's memory (`_handle_gpu_memory_settings` in `server_args.py`)."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from inferlab.architecture.memory import GIB, Budget
from inferlab.serving.cache_layout import CacheLayout
from inferlab.serving.launch import Launch
from inferlab.serving.paging import Paging
from inferlab.serving.versions import CATALOG_VLLM
from inferlab.serving.vllm_memory import CONTEXT_GIB, non_torch_bytes
from inferlab.serving.vllm_weights import loaded_bytes

LARGE_GPU_GIB, LARGE_GPU_RESERVE_MIB = 60, 10_240
PREFILL_GRAPH_MIB, LATENT_PREFILL_GRAPHS_MIB = 8, 1536
PREFILL_GRAPH_TOKENS = (
    *range(4, 33, 4),
    *range(48, 257, 16),
    *range(288, 513, 32),
    *range(576, 1025, 64),
    *range(1280, 4097, 256),
    *range(4608, 2**17, 512),
)
STATES_A_CACHE = 0.9  # --mamba-full-memory-ratio
STATES_A_CACHED_REQUEST = 5  # three, and two more while scheduling overlaps


class Tier(NamedTuple):
    below_gib: float
    chunk_tokens: int
    graph_batch: int
    graph_batch_from_four_gpus: int


TIERS = (
    Tier(20, 2048, 8, 8),
    Tier(35, 2048, 24, 80),
    Tier(60, 4096, 32, 160),
    Tier(160, 8192, 256, 512),
    Tier(math.inf, 16384, 512, 512),
)


def tier_of(memory_gib: float) -> Tier:
    return next(tier for tier in TIERS if memory_gib < tier.below_gib)


def graph_batch(memory_gib: float, replica_gpus: int) -> int:
    tier = tier_of(memory_gib)
    return tier.graph_batch if replica_gpus < 4 else tier.graph_batch_from_four_gpus


def static_share(launch: Launch) -> float:
    """`--mem-fraction-static`: the weights and the KV cache, beside a reserve for activations and graphs."""
    if launch.memory.memory_utilization:
        return launch.memory.memory_utilization
    ranks = launch.parallelism.data if launch.sizing.experts() else 1
    gpus, chunk = launch.parallelism.tensor * ranks, launch.max_num_batched_tokens * ranks
    batch = graph_batch(launch.memory_gib, gpus)
    reserve_mib = 512 + 1.5 * max(chunk, 2048) + 2 * batch + 128 * gpus
    if ranks > 1:
        reserve_mib += batch * ranks * (4.5 if batch > 300 else 3)
    elif any(layer.kind.startswith("latent") for layer in launch.sizing.layers):
        reserve_mib += LATENT_PREFILL_GRAPHS_MIB
    else:
        reserve_mib += PREFILL_GRAPH_MIB * sum(tokens <= chunk for tokens in PREFILL_GRAPH_TOKENS)
    if launch.memory_gib > LARGE_GPU_GIB:
        reserve_mib = max(reserve_mib, LARGE_GPU_RESERVE_MIB)
    return round(1 - reserve_mib / 1024 / launch.memory_gib, 3)


def budget(launch: Launch) -> Budget:
    """The share is of what is free once CUDA and the collectives have started, which are taken to be as in vLLM."""
    share = static_share(launch)
    others = {"non_torch": share * (non_torch_bytes(launch, CATALOG_VLLM) + CONTEXT_GIB * GIB)}
    if launch.memory.reserved_gib is not None:
        others = {"reserved": launch.memory.reserved_gib * GIB}
    return Budget(launch.memory_gib, share, loaded_bytes(launch), others)


@dataclass(frozen=True)
class SglangPaging(Paging):
    """Recurrent states have a pool of their own, which is a fixed share of the cache.

    Layers with a window get 0.8 of the other layers' tokens whatever the window. Here they get as many.
    """

    def _with_states(self) -> float:
        return 1 + STATES_A_CACHE if self.launch.sizing.state_bytes() else 1

    @property
    def block_size(self) -> int:
        return self.stated_block_size

    def token_bytes(self) -> int:
        return round(super().token_bytes() * self._with_states())

    def blocks(self, cache_bytes: float) -> int:
        return (self.tokens(cache_bytes) or 0) // self.block_size

    def request_blocks(self, context: int) -> int:
        return math.ceil(context / self.block_size)

    def requests(self, cache_bytes: float, context: int) -> int:
        return int(
            min(self.blocks(cache_bytes) // self.request_blocks(context), self.most_with_states(cache_bytes))
        )

    def layout(self, max_model_len: int) -> CacheLayout:
        return CacheLayout()

    def most_with_states(self, cache_bytes: float) -> float:
        """Requests that can run at once."""
        each = self.launch.sizing.state_bytes(self.launch.parallelism.tensor)
        each *= STATES_A_CACHED_REQUEST if self.prefix_caching else 1
        return cache_bytes * (1 - 1 / self._with_states()) // each if each else math.inf
