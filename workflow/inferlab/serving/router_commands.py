"""The commands that start each real router. Words in capitals stand for the user's own addresses."""

import json
import shlex

from inferlab.serving.engine import Engine

_SCORERS = {"queue-scorer": 2, "kv-cache-utilization-scorer": 2}
LLM_D_SCORERS = {
    "llm_d": {"prefix-cache-scorer": 3} | _SCORERS,
    "llm_d_precise": {"precise-prefix-cache-scorer": 3} | _SCORERS,
    "llm_d_load": _SCORERS,
}
PROXY_POLICIES = ("random", "round_robin", "cache_aware")


def _llm_d(scorers: dict[str, int]) -> list[str]:
    weighted = [{"pluginRef": name, "weight": weight} for name, weight in scorers.items()]
    config = {
        "apiVersion": "inference.networking.x-k8s.io/v1alpha1",
        "kind": "EndpointPickerConfig",
        "plugins": [{"type": name} for name in scorers],
        "schedulingProfiles": [{"name": "default", "plugins": weighted}],
    }
    return ["epp", "--pool-name", "INFERENCE_POOL", "--config-text", json.dumps(config)]


def router_command(routing: str, engine: Engine, model: str, has_pools: bool) -> str | None:
    """None for a plain load balancer, an ideal router, and a router whose pools take more than a command."""
    if routing == "dynamo_kv":
        return "python -m dynamo.frontend --router-mode kv"
    if has_pools:
        return engine.proxy_command(routing) if routing in PROXY_POLICIES else None
    if routing == "cache_aware":
        return "python -m sglang_router.launch_router --policy cache_aware --worker-urls REPLICA_URLS"
    if routing == "session":
        discovery = [
            "--service-discovery",
            "static",
            "--static-backends",
            "REPLICA_URLS",
            "--static-models",
            model,
        ]
        logic = ["--routing-logic", "session", "--session-key", "x-session-id"]
        return shlex.join(["python", "-m", "vllm_router.app", *discovery, *logic])
    return shlex.join(_llm_d(LLM_D_SCORERS[routing])) if routing in LLM_D_SCORERS else None
