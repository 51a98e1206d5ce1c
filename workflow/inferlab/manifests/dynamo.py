"""Dynamo's router and workers, as the one resource that its operator runs."""

import shlex

from inferlab.manifests.commands import ServeCommand, in_an_image
from inferlab.manifests.objects import Object, literally, object_of
from inferlab.manifests.option import Option, Pool
from inferlab.manifests.servers import host_memory, pod_parts

VERSION = "1.6.1"
RUNTIMES = {"vllm": "vllm", "sglang": "sglang", "trtllm": "tensorrtllm"}


def _image(option: Option) -> str:
    return option.kubernetes.image or f"nvcr.io/nvidia/ai-dynamo/{RUNTIMES[option.engine]}-runtime:{VERSION}"


def _started(words: list[str], image: str) -> Object:
    """The operator adds its own flags to `args`."""
    return {"image": image, "command": words[:1], "args": literally(words[1:])}


def _worker(option: Option, pool: Pool) -> Object:
    assert pool.command
    command = ServeCommand.of(pool.command)
    pod, container = pod_parts(option, pool, command)
    return {
        "componentType": "worker",
        **({"subComponentType": pool.role} if pool.role else {}),
        "replicas": pool.replicas,
        "resources": {"limits": {"gpu": str(pool.replica_gpus)}},
        "sharedMemory": {"size": host_memory(pool)},
        "extraPodSpec": pod | {"mainContainer": _started(command.words(), _image(option)) | container},
    }


def graph_deployment(option: Option) -> Object:
    router = _started(in_an_image(shlex.split(option.row["router_command"])), _image(option))
    services = {
        "Frontend": {"componentType": "frontend", "replicas": 1, "extraPodSpec": {"mainContainer": router}}
    }
    services |= {pool.role or "worker": _worker(option, pool) for pool in option.pools()}
    kubernetes = option.kubernetes
    return object_of(
        "nvidia.com/v1alpha1",
        "DynamoGraphDeployment",
        kubernetes.name,
        kubernetes,
        spec={"services": services},
    )
