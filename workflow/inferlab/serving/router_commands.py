"""The commands that start each real router. Words in capitals stand for the user's own addresses."""

import json
import shlex

from inferlab.serving.engine import Engine
from inferlab.serving.server import SimulatedServer

PREFIX_SCORERS = {
    "llm_d": "prefix-cache-scorer",
    "llm_d_precise": "precise-prefix-cache-scorer",
    "llm_d_load": None,
}
PROXY_POLICIES = ("random", "round_robin", "cache_aware")


def _llm_d(server: SimulatedServer) -> list[str]:
    names = PREFIX_SCORERS[server.routing], "queue-scorer", "kv-cache-utilization-scorer"
    scorers = {name: weight for name, weight in zip(names, server.llm_d_weights, strict=True) if name}
    weighted = [{"pluginRef": name, "weight": weight} for name, weight in scorers.items()]
    config = {
        "apiVersion": "inference.networking.x-k8s.io/v1alpha1",
        "kind": "EndpointPickerConfig",
        "plugins": [{"type": name} for name in scorers],
        "schedulingProfiles": [{"name": "default", "plugins": weighted}],
    }
    return ["epp", "--pool-name", "INFERENCE_POOL", "--config-text", json.dumps(config)]


def router_command(server: SimulatedServer, engine: Engine, model: str) -> str | None:
    """None for a plain load balancer, an ideal router, and a router whose pools take more than a command."""
    routing = server.routing
    if routing == "dynamo_kv":
        return "python -m dynamo.frontend --router-mode kv"
    if server.prefill:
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
    return shlex.join(_llm_d(server)) if routing in PREFIX_SCORERS else None
