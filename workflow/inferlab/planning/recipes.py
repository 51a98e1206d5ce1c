"""An option as a command that starts it, and as the config that replays it."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from inferlab.architecture.sizing import Sizing
from inferlab.planning.settings import Offer, Plan
from inferlab.scenario.scenario import Scenario
from inferlab.serving.engine import Engine
from inferlab.serving.router_commands import router_command
from inferlab.serving.start import Start
from inferlab.timings.catalog.timings import CatalogTimings

PRECISIONS = ("weights", "kv_cache")


class Commands(NamedTuple):
    """Each is None where there is nothing to start."""

    command: str | None = None
    prefill_command: str | None = None
    router_command: str | None = None


def _served_model(model: str, weights: str | None, checkpoint: Sizing, engine: Engine) -> list[str]:
    """A precision to which the engine cannot convert the checkpoint as it loads it takes another checkpoint."""
    path = Path(model)
    model = str(path.parent) if path.name == "config.json" else model
    if model.startswith("-"):  # or vLLM would take it for a flag
        model = f"./{model}"
    if weights is None or checkpoint.is_stored_as(weights):
        return [model]
    if checkpoint.weights_precision() == "bf16" and (flags := engine.quantisation_flags(weights)):
        return [model, *flags]
    return [f"YOUR_{weights.upper()}_CHECKPOINT"]


def _cache_settings(checkpoint: Sizing, scenario: Scenario, start: Start) -> dict[str, Any]:
    sizing, paging = start.launch.sizing, start.paging
    settings: dict[str, Any] = {"memory_utilization": scenario.engine.utilization(start.launch)}
    if sizing.kv_bits == 8 or checkpoint.kv_bits == 8:
        settings["kv_cache"] = "fp8" if sizing.kv_bits == 8 else "bf16"
    else:
        settings["kv_cache"] = None
    if scenario.deployment.kv_blocks:
        settings["kv_blocks"] = paging.blocks(start.cache_bytes)
        settings["kv_tokens"] = paging.tokens(start.cache_bytes)
    if sizing.state_bytes():  # the default differs between versions
        settings["prefix_caching"] = settings["caches_states"] = paging.prefix_caching
        if paging.prefix_caching:
            settings["block_size"] = paging.block_size
    return settings


def serve_command(model: str, checkpoint: Sizing, scenario: Scenario, role: str | None = None) -> str:
    """For one replica, and of several nodes for its first."""
    deployment, engine, start = scenario.deployment, scenario.engine, scenario.start
    assert start, "a command is for a known model and GPU"
    settings = scenario.keys(role) | deployment.model_dump(include={"tensor_parallel"})
    settings |= {name: getattr(scenario.server, name) for name in ("max_num_seqs", "max_num_batched_tokens")}
    settings |= _cache_settings(checkpoint, scenario, start)
    settings["async_scheduling"] = engine.async_scheduling(deployment.async_scheduling, start.launch.drafting)
    if scenario.prefill and not engine.caches_prefixes_when_decoding:
        settings["prefix_caching"] = False
    served = _served_model(model, deployment.weights, checkpoint, engine)
    return engine.command(served, settings, start.launch.drafting, start.launch)


def commands_of(model: str, checkpoint: Sizing, scenario: Scenario) -> Commands:
    prefill = serve_command(model, checkpoint, scenario.prefill, "prefill") if scenario.prefill else None
    router = router_command(scenario.server, scenario.engine, model)
    return Commands(serve_command(model, checkpoint, scenario), prefill, router)


def replay_config(plan: Plan, gpu: str, offer: Offer, scenario: Scenario) -> str:
    """One line of JSON, which is YAML too. No key is in both parts, so that one call can take them together."""
    cell = {"timings": gpu} | scenario.demand.traffic.model_dump(mode="json", exclude_unset=True)
    cell |= scenario.deployment.stated() | {"routing": scenario.deployment.routing}
    cell = {name: value for name, value in cell.items() if value is not None}
    timings: dict[str, Any] = {"gpu": gpu, "model": plan.model}
    timings |= offer.model_dump(exclude={"price_per_gpu_hour", "gpus_per_node", "link"}, exclude_none=True)
    if isinstance(own := scenario.timings, CatalogTimings) and own.step_time_scale != 1:
        timings["step_time_scale"] = own.step_time_scale
    timings |= {name: cell.pop(name) for name in (*PRECISIONS, "device_memory_gib") if name in cell}
    cell |= plan.model_dump(include={"objectives"})
    return json.dumps({"timings": {gpu: timings}, "replay": {"cells": {gpu: cell}}}, ensure_ascii=False)
