"""A deployment as its engine would start it."""

from inferlab.scenario.deployment import Deployment
from inferlab.scenario.drafter import Drafter
from inferlab.scenario.kv_cache import KvCache, launch_of
from inferlab.serving.engine import Engine
from inferlab.serving.engines import ENGINES
from inferlab.serving.start import Start
from inferlab.serving.versions import version_of
from inferlab.timings.source import Timings


def engine_of(deployment: Deployment, timings: Timings) -> Engine:
    version = version_of(deployment.engine_version) if deployment.engine_version else None
    return ENGINES[deployment.engine or timings.engine].at(version)


def has_prefix_caching(deployment: Deployment, timings: Timings, engine: Engine) -> bool:
    stated = deployment.prefix_caching
    if deployment.prefill and not engine.caches_prefixes_when_decoding:
        return False
    return engine.caches_prefixes(timings.sizing) if stated is None else stated


def start_of(
    deployment: Deployment, timings: Timings, engine: Engine, cache: KvCache, drafter: Drafter | None
) -> Start | None:
    """None where the model or the device's memory is not known."""
    if cache.blocks is None or not (launch := launch_of(deployment, timings, engine)):
        return None
    paging = engine.paging(launch, deployment.block_size, has_prefix_caching(deployment, timings, engine))
    return Start(
        paging=paging,
        cache_bytes=cache.blocks * deployment.block_size * paging.token_bytes(),
        max_model_len=deployment.max_model_len or launch.sizing.max_context,
        async_scheduling=deployment.async_scheduling,
        draft=drafter.model.shape if drafter and drafter.model else None,
    )
