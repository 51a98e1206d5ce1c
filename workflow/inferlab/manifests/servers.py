"""The pods that run the engine, and the Deployment of each pool."""

import inspect
import math
import re

from inferlab.manifests import drain_hook
from inferlab.manifests.commands import MODEL_MOUNT, ServeCommand, is_local
from inferlab.manifests.objects import (
    DEREGISTER_S,
    EXIT_S,
    LISTENING,
    PORT,
    PORTS,
    Object,
    before_stopping,
    deployment_of,
    literally,
    probe_of,
)
from inferlab.manifests.option import Option, Pool
from inferlab.serving.versions import CATALOG_VLLM, in_text

IMAGES = {"sglang": "lmsysorg/sglang:v0.5.14", "trtllm": "nvcr.io/nvidia/tensorrt-llm/release:1.3.0rc20"}
LEAST_STARTUP_S = 1800  # a first start also downloads the weights
STARTUP_PERIOD_S = 5
QUIET_S = 3
KV_LEASE_S = (
    30  # for which a prefill replica holds a finished prompt's blocks, which no gauge of requests shows
)
HOST_MEMORY_GIB = 16
SGLANG_BOOTSTRAP_PORT = "8998"


def is_amd(pool: Pool) -> bool:
    return bool(re.match(r"mi\d", pool.gpu))


def gpu_resource(pool: Pool) -> str:
    return "amd.com/gpu" if is_amd(pool) else "nvidia.com/gpu"


def image_of(option: Option, pool: Pool) -> str:
    if option.kubernetes.image:
        return option.kubernetes.image
    if option.engine != "vllm":
        return IMAGES[option.engine]
    version = option.cell.get("engine_version") or in_text(CATALOG_VLLM)
    return f"vllm/vllm-openai{'-rocm' if is_amd(pool) else ''}:v{version}.0"


def startup_s(option: Option) -> int:
    return max(LEAST_STARTUP_S, math.ceil(5 * option.timing().cold_start_s))


def _drain_command(option: Option, pool: Pool) -> list[str]:
    if option.engine == "vllm":
        quiet_s = KV_LEASE_S if pool.role == "prefill" else QUIET_S
        arguments = [f"http://127.0.0.1:{PORT}/metrics", str(DEREGISTER_S), str(quiet_s)]
        return ["python3", "-c", inspect.getsource(drain_hook), *arguments]
    # SGLang finishes its requests on SIGTERM. Of TensorRT-LLM that is not known.
    return ["sleep", str(DEREGISTER_S + (0 if option.engine == "sglang" else option.drain_s()))]


def _environment(option: Option, pool: Pool) -> list[Object]:
    token = {"name": option.kubernetes.hub_secret, "key": "HF_TOKEN", "optional": True}
    variables = [{"name": "HF_TOKEN", "valueFrom": {"secretKeyRef": token}}]
    if pool.role and option.engine == "vllm":  # its default, localhost, is out of the other pool's reach
        address = {"fieldRef": {"fieldPath": "status.podIP"}}
        variables.append({"name": "VLLM_NIXL_SIDE_CHANNEL_HOST", "valueFrom": address})
    return variables


def pod_parts(option: Option, pool: Pool, command: ServeCommand) -> tuple[Object, Object]:
    """What a pod and its container need under any stack."""
    pod: Object = {
        "terminationGracePeriodSeconds": DEREGISTER_S + option.drain_s() + EXIT_S,
        "tolerations": [{"key": gpu_resource(pool), "operator": "Exists", "effect": "NoSchedule"}],
        "volumes": [],
    }
    container: Object = {"env": _environment(option, pool), "volumeMounts": []}
    if pool.node_selector:
        pod["nodeSelector"] = pool.node_selector
    if is_local(command.model):
        claim = {"claimName": option.kubernetes.model_claim, "readOnly": True}
        pod["volumes"].append({"name": "model", "persistentVolumeClaim": claim})
        container["volumeMounts"].append({"name": "model", "mountPath": MODEL_MOUNT, "readOnly": True})
    return pod, container


def host_memory(pool: Pool) -> str:
    return f"{HOST_MEMORY_GIB + math.ceil(pool.offload_gib)}Gi"


def _container(option: Option, pool: Pool, command: ServeCommand) -> Object:
    lacks_metrics = option.engine == "sglang" and "--enable-metrics" not in command.flags
    return {
        "name": "server",
        "image": image_of(option, pool),
        "command": literally(command.words(*LISTENING, *(["--enable-metrics"] if lacks_metrics else []))),
        "ports": PORTS,
        "resources": {
            "requests": {"cpu": str(2 + pool.replica_gpus), "memory": host_memory(pool)},
            "limits": {gpu_resource(pool): str(pool.replica_gpus)},
        },
        "startupProbe": probe_of(
            "/health", STARTUP_PERIOD_S, math.ceil(startup_s(option) / STARTUP_PERIOD_S)
        ),
        "readinessProbe": probe_of("/health", period_s=5, failures=3),
        "livenessProbe": probe_of("/health", period_s=10, failures=6),
        "lifecycle": before_stopping(_drain_command(option, pool)),
    }


def server_deployment(option: Option, pool: Pool) -> Object:
    assert pool.command
    command = ServeCommand.of(pool.command)
    pod, container = pod_parts(option, pool, command)
    # A container's own 64 MiB are too few for the engine's processes.
    pod["volumes"].append({"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": host_memory(pool)}})
    container["volumeMounts"].append({"name": "shm", "mountPath": "/dev/shm"})
    pod["containers"] = [_container(option, pool, command) | container]
    # A stated number would undo the autoscaler's on every apply.
    size = {} if option.scales_itself() and pool.role != "prefill" else {"replicas": pool.replicas}
    deployment = deployment_of(
        pool.name, pod, option.kubernetes, **size, progressDeadlineSeconds=2 * startup_s(option)
    )
    if pool.role == "prefill" and option.engine == "sglang":
        annotations = {"sglang.ai/bootstrap-port": SGLANG_BOOTSTRAP_PORT}
        deployment["spec"]["template"]["metadata"]["annotations"] = annotations
    return deployment
