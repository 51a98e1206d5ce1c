"""The simulated server of a deployment."""

from typing import Any

from inferlab.architecture.link import Link
from inferlab.architecture.memory import GIB
from inferlab.scenario.deployment import Deployment
from inferlab.scenario.drafter import Drafter
from inferlab.scenario.kv_cache import KvCache, limits_of, ranks_of
from inferlab.scenario.start import has_prefix_caching
from inferlab.scenario.traffic import MAX_TOKENS
from inferlab.serving.cache_layout import CacheLayout
from inferlab.serving.engine import Engine
from inferlab.serving.server import HostCache, SimulatedServer, Transfer, Unevenness
from inferlab.serving.start import Start
from inferlab.timings.source import Timings


def _first(*values: Any) -> Any:
    return next(value for value in values if value is not None)


def async_scheduling_of(deployment: Deployment, engine: Engine) -> bool | None:
    drafting = deployment.speculation.drafting() if deployment.speculation else None
    return engine.async_scheduling(deployment.async_scheduling, drafting)


def server_of(
    deployment: Deployment,
    timings: Timings,
    engine: Engine,
    cache: KvCache,
    drafter: Drafter | None,
    start: Start | None,
    longest_answer: int,
) -> SimulatedServer:
    """What the user stated goes first, then what the timings show of their server, and then the engine's own."""
    host, shape = timings.host, timings.shape
    limits = limits_of(deployment, timings, engine)
    context = (shape and shape.max_context) or MAX_TOKENS
    max_model_len = deployment.max_model_len or limits.max_model_len or context
    layout, block_size = CacheLayout(), deployment.block_size
    if start and cache.memory_gib:
        layout, block_size = start.paging.layout(min(max_model_len, context)), start.paging.block_size
    ranks = ranks_of(deployment, timings)
    replicas_a_pod = deployment.data_parallel // ranks
    is_one_balancer = deployment.replicas == 1 and deployment.data_parallel > ranks
    front_end = deployment.front_end or host.front_end
    return SimulatedServer(
        replicas=deployment.replicas * replicas_a_pod,
        scaling=deployment.autoscale.scaling(replicas_a_pod) if deployment.autoscale else None,
        ranks=ranks,
        routing="vllm_balancer" if is_one_balancer and deployment.routing == "random" else deployment.routing,
        llm_d_weights=deployment.llm_d_weights.in_order(),
        seed=deployment.seed,
        policy=engine.policy,
        balancing=engine.balancing(),
        order=engine.order,
        max_tokens=deployment.max_tokens or longest_answer,
        chunked_prefill=_first(deployment.chunked_prefill, engine.chunks_prefills),
        max_num_seqs=engine.most_running(start) if start else limits.max_num_seqs,
        max_num_batched_tokens=limits.max_num_batched_tokens,
        max_model_len=max_model_len,
        drafting_tokens=engine.drafting_tokens(start.launch) if start else 0,
        block_size=block_size,
        kv_blocks=cache.blocks and max(1, cache.blocks * deployment.block_size // block_size),
        cache=layout,
        prefix_caching=has_prefix_caching(deployment, timings, engine),
        host_cache=_host_cache(deployment, timings),
        shared_prefix_tokens=_first(deployment.shared_prefix_tokens, limits.shared_prefix_tokens),
        **front_end.model_dump(),
        async_scheduling=_first(async_scheduling_of(deployment, engine), host.async_scheduling),
        acceptance=drafter.acceptance if drafter else None,
    )


def unevenness_of(deployment: Deployment, timings: Timings) -> tuple[Unevenness, ...]:
    """A fleet of the fitted one's size is that fleet, with its slow replicas. Any other has typical ones."""
    fleet = timings.host.fleet
    uneven = tuple(map(Unevenness, fleet.slowdowns, fleet.weights))
    is_even = all(each == Unevenness() for each in uneven)
    if is_even or deployment.autoscale or deployment.replicas != fleet.replicas:
        return ()
    return (
        uneven if deployment.routing == fleet.routing else tuple(Unevenness(each.slowdown) for each in uneven)
    )


def rank_of(deployment: Deployment, timings: Timings) -> tuple[int, int]:
    """The GPUs of one data-parallel rank, and the bytes that each keeps for a token. 0 for an unknown model."""
    gpus = deployment.tensor_parallel * timings.host.tensor_parallel
    return gpus, timings.sizing.token_bytes(gpus) if timings.sizing else 0


def _host_cache(deployment: Deployment, timings: Timings) -> HostCache | None:
    (gpus, token_bytes), offload = rank_of(deployment, timings), deployment.kv_offload
    if not offload or deployment.prefill or not token_bytes:
        return None
    tokens = offload.size_gib * GIB / deployment.data_parallel / (gpus * token_bytes)
    return HostCache(int(tokens), token_bytes / offload.bandwidth_gb_per_s / 1e9)


def kv_link_of(deployment: Deployment, *ends: Timings) -> Link:
    """By default that of the slower end."""
    links = [each.gpu.link_between_replicas() if each.gpu else Link() for each in ends]
    return deployment.kv_link or min(links, key=lambda link: link.bandwidth_gb_per_s)


def transfer_of(link: Link, sender: tuple[int, int], receiver: tuple[int, int]) -> Transfer:
    """Each GPU that decodes gets all that it keeps, also where several keep the same heads."""
    (sending_gpus, _), (receiving_gpus, token_bytes) = sender, receiver
    token_s = token_bytes / link.bandwidth_gb_per_s / 1e9
    return Transfer(token_s * receiving_gpus / sending_gpus, token_s, link.latency_us / 1e6)
