"""The files that run an option of a plan on Kubernetes."""

import re
from collections.abc import Sequence
from pathlib import Path

from inferlab.errors import InputError
from inferlab.manifests.check_config import check_config
from inferlab.manifests.dynamo import graph_deployment
from inferlab.manifests.folder import rewrite
from inferlab.manifests.metrics import pod_monitor
from inferlab.manifests.objects import Object, service_of
from inferlab.manifests.option import Option
from inferlab.manifests.readme import APPLY, CHECK, readme
from inferlab.manifests.routers import router_objects, router_of
from inferlab.manifests.scaled_object import scaled_object
from inferlab.manifests.servers import server_deployment
from inferlab.manifests.settings import Kubernetes
from inferlab.manifests.yaml_text import yaml_text
from inferlab.records.tables import Row
from inferlab.settings import NAME_PATTERN


def _serving_objects(option: Option) -> dict[str, list[Object]]:
    if option.is_fitted() or option.spans_nodes():
        return {}
    if option.routing == "dynamo_kv":
        return {"dynamo": [graph_deployment(option)]}
    objects = {pool.role or "deployment": [server_deployment(option, pool)] for pool in option.pools()}
    if not option.prefill() and not router_of(option):
        name = option.kubernetes.name
        objects["service"] = [service_of(name, name, option.kubernetes)]
    if option.has_known_metrics():
        objects["pod-monitor"] = [pod_monitor(option)]
    return objects


def _objects(option: Option) -> dict[str, list[Object]]:
    """By the stem of their file."""
    objects = _serving_objects(option)
    if program := router_of(option):
        objects["router"] = router_objects(option, program)
    if option.autoscale and option.scales_itself():
        objects["scaled-object"] = [scaled_object(option.autoscale, option.engine, option.kubernetes)]
    return objects


def files_of(option: Row, kubernetes: Kubernetes) -> dict[str, str]:
    """Each file's text, by its path in the option's folder. Only Kubernetes objects are under `apply/`."""
    read = Option.of(option, kubernetes)
    objects = _objects(read)
    kinds = {each["kind"] for documents in objects.values() for each in documents}
    files = {f"{APPLY}/{stem}.yaml": yaml_text(documents) for stem, documents in objects.items()}
    return files | {CHECK: yaml_text([check_config(read)]), "README.md": readme(read, kinds)}


def write_manifests(folder: Path, options: Sequence[Row], kubernetes: Kubernetes) -> list[Path]:
    """The subfolder of each option. Those of an earlier plan are removed."""
    gpus = [option["gpu"] for option in options]
    if len(set(gpus)) < len(gpus) or not all(re.fullmatch(NAME_PATTERN, gpu) for gpu in gpus):
        raise InputError(
            "Each option's manifests need a folder, so its gpu must be a plain name that no other has."
        )
    files = {
        f"{option['gpu']}/{name}": text
        for option in options
        for name, text in files_of(option, kubernetes).items()
    }
    rewrite(folder, files)
    return [folder / gpu for gpu in gpus]
