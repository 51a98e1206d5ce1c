"""A router that finds its replicas through Kubernetes' API, so that it follows pods as they come and go."""

from typing import NamedTuple

from inferlab.manifests.objects import (
    DEREGISTER_S,
    EXIT_S,
    LISTENING,
    PORT,
    PORTS,
    Object,
    before_stopping,
    deployment_of,
    labels_of,
    object_of,
    probe_of,
    service_of,
)
from inferlab.manifests.option import Option, Pool
from inferlab.serving.router_commands import PROXY_POLICIES

RBAC = "rbac.authorization.k8s.io"


class Program(NamedTuple):
    title: str
    command: tuple[str, ...]
    image: str
    pools_flag: str


SGLANG_ROUTER = Program(
    "sglang-router",
    ("python3", "-m", "sglang_router.launch_router"),
    "lmsysorg/sgl-model-gateway:v0.3.2",
    "--pd-disaggregation",
)
VLLM_ROUTER = Program("vllm-router", ("vllm-router",), "vllm/vllm-router:v0.1.17", "--vllm-pd-disaggregation")


def router_of(option: Option) -> Program | None:
    """None where a Service is the router, and where neither program routes as was simulated."""
    if option.routing not in PROXY_POLICIES or option.spans_nodes():
        return None
    if option.prefill():
        return {"vllm": VLLM_ROUTER, "sglang": SGLANG_ROUTER}.get(option.engine)
    return None if option.routing == "random" else SGLANG_ROUTER


def router_name(option: Option) -> str:
    return f"{option.kubernetes.name}-router"


def router_service_name(option: Option) -> str:
    """A fitted server may well have a Service of its Deployment's name."""
    return router_name(option) if option.is_fitted() else option.kubernetes.name


def _selector_flags(pool: Pool) -> list[str]:
    labels = [f"{key}={value}" for key, value in labels_of(pool.name).items()]
    return [f"--{pool.role}-selector" if pool.role else "--selector", *labels]


def _command(option: Option, program: Program) -> list[str]:
    words = [*program.command, "--policy", option.routing, *LISTENING, "--service-discovery"]
    words += ["--service-discovery-namespace", option.kubernetes.namespace]
    words += ["--service-discovery-port", str(PORT)]
    for pool in option.pools():
        words += _selector_flags(pool)
    if prefill := option.prefill():
        words.append(program.pools_flag)
        if prefill.routing and prefill.routing in PROXY_POLICIES:
            words += ["--prefill-policy", prefill.routing]
    return words


def _access_to_pods(option: Option) -> list[Object]:
    name, kubernetes = router_name(option), option.kubernetes
    rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list", "watch"]}]
    binding = {
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": kubernetes.namespace}],
        "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": name},
    }
    return [
        object_of("v1", "ServiceAccount", name, kubernetes),
        object_of(f"{RBAC}/v1", "Role", name, kubernetes, rules=rules),
        object_of(f"{RBAC}/v1", "RoleBinding", name, kubernetes, **binding),
    ]


def router_objects(option: Option, program: Program) -> list[Object]:
    name, kubernetes = router_name(option), option.kubernetes
    container = {
        "name": "router",
        "image": kubernetes.router_image or program.image,
        "command": _command(option, program),
        "ports": PORTS,
        "resources": {"requests": {"cpu": "1", "memory": "2Gi"}},
        "startupProbe": probe_of("/liveness", period_s=5, failures=60),
        "readinessProbe": probe_of("/readiness", period_s=5, failures=3),
        "livenessProbe": probe_of("/liveness", period_s=10, failures=6),
        "lifecycle": before_stopping(["sleep", str(DEREGISTER_S + option.drain_s())]),
    }
    pod = {
        "serviceAccountName": name,
        "terminationGracePeriodSeconds": DEREGISTER_S + option.drain_s() + EXIT_S,
        "containers": [container],
    }
    # One router was simulated. A second would have its own idea of the caches and the load.
    deployment = deployment_of(name, pod, kubernetes, replicas=1)
    return [*_access_to_pods(option), deployment, service_of(router_service_name(option), name, kubernetes)]
