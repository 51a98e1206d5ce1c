"""Options of real plans, and the objects that are written for them."""

import json
from collections import defaultdict
from functools import cache

import yaml

from inferlab.manifests.files import files_of
from inferlab.manifests.settings import Kubernetes
from plans import ONE_WAY, frame, planned

POLICY = {"metric": "running", "target": 24, "min_replicas": 2, "max_replicas": 9}
USUAL = Kubernetes()


@cache
def _option(keys):
    trace = frame(200, rate_per_s=5, prompt_tokens=200, output_tokens=10)
    return planned(**{"trace": trace, "compare": False} | ONE_WAY | json.loads(keys)).to_dict("records")[0]


def option_of(**keys):
    return _option(json.dumps(keys))


def changed(option, cell_keys=(), **columns):
    config = json.loads(option["config"])
    next(iter(config["replay"]["cells"].values())).update(cell_keys)
    return option | {"config": json.dumps(config)} | columns


def fitted(option):
    """As a plan gives it for an entry of `timings`."""
    (cell,) = json.loads(option["config"])["replay"]["cells"].values()
    config = {"replay": {"cells": {"ours": cell | {"timings": "prod"}}}}
    return option | {"gpu": "ours", "engine": "server", "command": None, "config": json.dumps(config)}


def objects_of(option, kubernetes=USUAL):
    """By their kind."""
    objects = defaultdict(list)
    for name, text in files_of(option, kubernetes).items():
        for each in yaml.safe_load_all(text) if name.startswith("apply/") else []:
            objects[each["kind"]].append(each)
    return dict(objects)


def pod_of(objects, name="llm"):
    (deployment,) = (each for each in objects["Deployment"] if each["metadata"]["name"] == name)
    return deployment["spec"]["template"]["spec"]


def container_of(objects, name="llm"):
    return pod_of(objects, name)["containers"][0]
