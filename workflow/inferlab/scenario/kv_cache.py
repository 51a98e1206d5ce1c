"""How many KV blocks a deployment has."""

from typing import NamedTuple

from inferlab.architecture.memory import GIB, Budget
from inferlab.scenario.deployment import Deployment
from inferlab.scenario.drafter import Drafter, DraftMemory
from inferlab.serving.engine import Engine
from inferlab.serving.launch import Launch, stated_limits
from inferlab.timings.settings import ServerLimits
from inferlab.timings.source import Timings


class KvCache(NamedTuple):
    blocks: int | None
    """Of each rank. None only for a server whose cache nothing shows."""
    memory_gib: float | None = None
    """Where the blocks were worked out from it."""
    why_none: str | None = None


def _no_room(budget: Budget) -> str:
    return (
        f"the weights take {budget.weight_bytes / GIB:.3g} GiB on each GPU and the engine "
        f"{sum(budget.other_bytes.values()) / GIB:.3g} more, which leaves no room for the KV cache in "
        f"{budget.memory_gib:g} GiB (memory_utilization {budget.utilization:g}); raise tensor_parallel or "
        "device_memory_gib, or quantise the weights"
    )


def _no_room_for_draft(draft_bytes: float, left_bytes: float, memory_gib: float) -> str:
    return (
        f"the drafter does not fit beside its target: it takes {draft_bytes / GIB:.3g} GiB on each GPU, and the "
        f"target leaves {left_bytes / GIB:.3g} of {memory_gib:g} GiB for it and the KV cache; choose a smaller "
        "draft, or raise tensor_parallel or device_memory_gib"
    )


def ranks_of(deployment: Deployment, timings: Timings) -> int:
    """Those that step together. Without experts, data-parallel ranks share nothing, and are replayed as replicas."""
    return deployment.data_parallel if timings.shape and timings.shape.experts else 1


def limits_of(deployment: Deployment, timings: Timings, engine: Engine) -> ServerLimits:
    """What the user stated goes first, then what the timings show of their server, and then the engine's own."""
    limits = timings.host.limits or ServerLimits(
        *engine.default_limits(timings.gpu, ranks_of(deployment, timings))
    )
    defaults = limits.max_num_seqs, limits.max_num_batched_tokens
    sequences, tokens = stated_limits(deployment.max_num_seqs, deployment.max_num_batched_tokens, defaults)
    return limits._replace(max_num_seqs=sequences, max_num_batched_tokens=tokens)


def launch_of(deployment: Deployment, timings: Timings, engine: Engine) -> Launch | None:
    """None where the model or the device's memory is not known."""
    sizing, memory_gib = timings.sizing, deployment.device_memory_gib or timings.memory_gib
    if not sizing or not memory_gib:
        return None
    limits, tensor = limits_of(deployment, timings, engine), deployment.tensor_parallel
    return Launch(
        memory=deployment,
        shape=timings.shape,
        sizing=sizing,
        parallelism=deployment.parallelism()._replace(tensor=tensor * timings.host.tensor_parallel),
        gpu=timings.gpu,
        memory_gib=memory_gib,
        max_num_seqs=limits.max_num_seqs,
        max_num_batched_tokens=limits.max_num_batched_tokens,
        drafting=deployment.speculation.drafting() if deployment.speculation else None,
    )


def kv_cache_of(deployment: Deployment, timings: Timings, engine: Engine, drafter: Drafter | None) -> KvCache:
    if deployment.kv_blocks:
        return KvCache(deployment.kv_blocks)
    if (limits := timings.host.limits) and not deployment.device_memory_gib:
        return KvCache(limits.kv_tokens and max(1, limits.kv_tokens // deployment.block_size))
    if not (launch := launch_of(deployment, timings, engine)):
        return KvCache(
            None,
            why_none=f"the latency model {timings.name} does not say how much memory its device has, which decides how "
            "many requests can run at once; give device_memory_gib or kv_blocks, or name its gpu",
        )
    sizing, parallelism, memory_gib = launch.sizing, launch.parallelism, launch.memory_gib
    left_bytes = engine.cache_bytes(launch)
    token_bytes = engine.paging(launch, deployment.block_size, prefix_caching=False).token_bytes()
    if left_bytes < deployment.block_size * token_bytes:
        return KvCache(0, memory_gib, _no_room(engine.budget(launch)))
    draft = drafter.memory(sizing, parallelism) if drafter else DraftMemory(0, 0)
    blocks = (left_bytes - draft.weight_bytes) // (deployment.block_size * (token_bytes + draft.token_bytes))
    if blocks < 1:
        return KvCache(0, memory_gib, _no_room_for_draft(draft.weight_bytes, left_bytes, memory_gib))
    return KvCache(int(blocks), memory_gib)
