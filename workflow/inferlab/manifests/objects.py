"""The parts that Kubernetes objects share."""

from collections.abc import Sequence
from typing import Any

from inferlab.manifests.settings import Kubernetes

Object = dict[str, Any]
PORT = 8000
PORTS = [{"name": "http", "containerPort": PORT}]
LISTENING = ["--host", "0.0.0.0", "--port", str(PORT)]
DEREGISTER_S = 10
"""For Services and routers to stop sending to a pod that leaves."""
EXIT_S = 30


def object_of(api_version: str, kind: str, name: str, kubernetes: Kubernetes, **fields: Any) -> Object:
    labels = {"app.kubernetes.io/part-of": kubernetes.name, "app.kubernetes.io/managed-by": "inferlab"}
    metadata = {"name": name, "namespace": kubernetes.namespace, "labels": labels}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def labels_of(name: str) -> dict[str, str]:
    """Of the pods of that Deployment."""
    return {"app": name}


def deployment_of(name: str, pod: Object, kubernetes: Kubernetes, **fields: Any) -> Object:
    # Otherwise a Service named vllm would set VLLM_PORT, which vLLM reads as its own.
    template = {"metadata": {"labels": labels_of(name)}, "spec": {"enableServiceLinks": False} | pod}
    spec = fields | {"selector": {"matchLabels": labels_of(name)}, "template": template}
    return object_of("apps/v1", "Deployment", name, kubernetes, spec=spec)


def service_of(name: str, deployment: str, kubernetes: Kubernetes) -> Object:
    spec = {
        "selector": labels_of(deployment),
        "ports": [{"name": "http", "port": PORT, "targetPort": "http"}],
    }
    return object_of("v1", "Service", name, kubernetes, spec=spec)


def probe_of(path: str, period_s: int, failures: int) -> Object:
    # SGLang's check generates a token, for which it waits up to 20 s.
    timing = {"periodSeconds": period_s, "timeoutSeconds": 25, "failureThreshold": failures}
    return {"httpGet": {"path": path, "port": "http"}} | timing


def before_stopping(command: Sequence[str]) -> Object:
    return {"preStop": {"exec": {"command": list(command)}}}


def literally(words: Sequence[str]) -> list[str]:
    """In a container's command, Kubernetes expands `$(NAME)` and reads `$$` as one dollar sign."""
    return [word.replace("$", "$$") for word in words]
