"""An option as a command that starts it, and as the config that replays it."""

import json
import shlex
from pathlib import Path

from inferlab.architecture.sizing import Sizing
from inferlab.planning.settings import Offer, Plan
from inferlab.scenario.scenario import Scenario

PRECISIONS = ("weights", "kv_cache")


def _served_model(model: str, weights: str | None, checkpoint: Sizing) -> list[str]:
    """vLLM quantises a 16-bit checkpoint to FP8 as it loads it. Any other change takes another checkpoint."""
    path, own = Path(model), checkpoint.weights_precision()
    model = str(path.parent) if path.name == "config.json" else model
    if model.startswith("-"):  # or vLLM would take it for a flag
        model = f"./{model}"
    if weights in (None, own):
        return [model]
    if (own, weights) == ("bf16", "fp8"):
        return [model, "--quantization", "fp8"]
    return [f"YOUR_{str(weights).upper()}_CHECKPOINT"]


def serve_command(model: str, checkpoint: Sizing, scenario: Scenario) -> str:
    """For one replica."""
    deployment, engine = scenario.deployment, scenario.engine
    settings = deployment.stated() | deployment.model_dump(include={"tensor_parallel", "memory_utilization"})
    settings |= {name: getattr(scenario.server, name) for name in ("max_num_seqs", "max_num_batched_tokens")}
    if deployment.applied_to(checkpoint).kv_bits == 8:
        settings["kv_cache"] = "fp8"
    elif checkpoint.kv_bits != 8:
        settings["kv_cache"] = None
    words = [*engine.program, *_served_model(model, deployment.weights, checkpoint), *engine.flags(settings)]
    if deployment.speculation:
        words += engine.speculation_flags(deployment.speculation.drafting())
    return shlex.join(words)


def replay_config(plan: Plan, gpu: str, offer: Offer, scenario: Scenario) -> str:
    """One line of JSON, which is YAML too. No key is in both parts, so that one call can take them together."""
    cell = {"timings": gpu} | scenario.demand.traffic.model_dump(mode="json", exclude_unset=True)
    cell |= scenario.deployment.stated() | {"routing": scenario.deployment.routing}
    cell = {name: value for name, value in cell.items() if value is not None}
    timings = {"gpu": gpu, "model": plan.model}
    timings |= offer.model_dump(exclude={"price_per_gpu_hour", "link"}, exclude_none=True)
    timings |= {name: cell.pop(name) for name in (*PRECISIONS, "device_memory_gib") if name in cell}
    cell |= plan.model_dump(include={"objectives"})
    return json.dumps({"timings": {gpu: timings}, "replay": {"cells": {gpu: cell}}}, ensure_ascii=False)
