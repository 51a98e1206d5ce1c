"""The setting `kubernetes`: what the manifests need to know about the cluster."""

import re
from typing import Annotated

from pydantic import AfterValidator, ConfigDict, StringConstraints

from inferlab.settings import Settings

_LABEL = r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?"
_DOMAIN = r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?"


def _matching(pattern: str, expected: str) -> AfterValidator:
    def checked(text: str) -> str:
        if not re.fullmatch(pattern, text):
            # The text is not echoed, in case it is a secret.
            raise ValueError(f"expected {expected}")
        return text

    return AfterValidator(checked)


# Kubernetes cuts a longer name short in its pods' names, by which their metrics are selected.
ObjectName = Annotated[
    str,
    _matching(
        r"[a-z]([a-z0-9-]{0,44}[a-z0-9])?",
        "at most 46 lower-case letters, digits and hyphens, starting with a letter",
    ),
]
Namespace = Annotated[
    str, _matching(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", "at most 63 lower-case letters, digits and hyphens")
]
Reference = Annotated[
    str,
    _matching(_DOMAIN, "the name of a Kubernetes object, in lower-case letters, digits, hyphens and dots"),
]
Image = Annotated[
    str, _matching(r"[A-Za-z0-9][A-Za-z0-9_.:/@-]*", "an image, such as vllm/vllm-openai:v0.24.0")
]
Address = Annotated[
    str,
    _matching(
        r"https?://([A-Za-z0-9_.-]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?(/[A-Za-z0-9_.~%/:-]*)?",
        "an address such as http://prometheus.monitoring.svc:9090, with no login and no query",
    ),
    AfterValidator(lambda address: address.rstrip("/")),
]
Timezone = Annotated[
    str, _matching(r"[A-Z][A-Za-z0-9_+-]*(/[A-Za-z0-9_+-]+){0,2}", "an IANA time zone, such as Europe/Berlin")
]
Labels = dict[
    Annotated[str, _matching(f"({_DOMAIN}/)?{_LABEL}", "a label's key, such as nvidia.com/gpu.product")],
    Annotated[str, StringConstraints(pattern=f"^({_LABEL})?$")],
]


class Kubernetes(Settings):
    """The cluster that a plan's manifests are for. docs/kubernetes.md describes the files."""

    model_config = ConfigDict(hide_input_in_errors=True)

    name: ObjectName = "llm"
    """The name of the Deployment, and of the Service that clients call. With a latency model that was fitted to your
    server, name your own Deployment."""
    namespace: Namespace = "default"
    """The namespace of all objects. It must exist."""
    image: Image | None = None
    """The engine's container image. By default its official one, at the version that was simulated."""
    router_image: Image | None = None
    """The router's container image. By default its official one."""
    prometheus: Address = "http://prometheus-operated.monitoring.svc:9090"
    """The address at which KEDA reaches Prometheus from inside the cluster, with no login in it."""
    monitor_labels: Labels = {}
    """The labels by which your Prometheus selects PodMonitors, such as `{release: kube-prometheus-stack}`."""
    hub_secret: Reference = "hf-token"
    """The name of the Secret whose key `HF_TOKEN` holds a Hugging Face token. Pods also start without it."""
    model_claim: Reference = "models"
    """For a model that is a local folder: the PersistentVolumeClaim whose root holds that folder's files."""
    node_selector: Labels = {}
    """The labels of the nodes that have the GPU, such as `{nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}`."""
    prefill_node_selector: Labels = {}
    """The node labels of a prefill pool. If empty, it gets `node_selector`, unless it has another kind of GPU."""
    timezone: Timezone = "UTC"
    """The time zone of the hours in the autoscaler's `schedule`."""
