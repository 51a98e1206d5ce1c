"""The committed config/README.md and schemas. tests/workflow/test_config.py holds that they are current."""

import json
import re

import pytest

from inferlab.errors import InputError
from inferlab.pipeline.config import load_config
from inferlab.studies.dissect.settings import Case
from inferlab.timings.settings import FleetSeen
from inferlab.workflow_root import WORKFLOW_ROOT

PAGE = (WORKFLOW_ROOT / "config/README.md").read_text(encoding="utf-8")
SCHEMAS = {
    name: json.loads((WORKFLOW_ROOT / f"config/{name}.schema.json").read_text())
    for name in ("config", "case")
}
LENGTHS = {"prompt_tokens": 100, "output_tokens": 10}
AUTOSCALE = {"metric": "running", "target": 8, "max_replicas": 4, "scale_up_limit": {"pods": 2}}
PROFILE = {"attention": {}, "dense": {}, "steps": {}, "timing": {}}
# Between them they have every block, and the entries from which others inherit.
CONFIGS = [
    {
        "plan": {
            "a": {"model": "m", "rate_per_s": 1, "gpus": {"h100_sxm": {"link": {}}}, **LENGTHS}
            | {"prefill": {}, "objectives": {}, "kubernetes": {}, "max_num_seqs": 8}
        }
    },
    {
        "timings": {
            "gpu": {"gpu": "h100_sxm", "model": "m"},
            "log": {"log": "log.csv", "layout": {}},
            "metrics": {"prometheus": "export.json"},
            "server": {"server": "embedded"},
            "path": {"path": "folder"},
        },
        "servers": {"a": {"model": "m", "launch": ["serve"]}},
    },
    {
        "replay": {
            "cells": {
                "a": {"synthetic": {}, "autoscale": AUTOSCALE, "front_end": {}, "llm_d_weights": {}},
                "b": {"sessions": {}, "daily": {"peak_per_s": 2, "trough_per_s": 1}, **LENGTHS}
                | {"kv_offload": {"size_gib": 8}, "speculation": {"k": 2, "alpha": 0.5}},
            },
            "capacity": {"a": {}},
            "what_if": {"b": {"timings": "local"}},
        }
    },
    {
        "profile": {"model": "m", "timing": {"passes": 1}},
        "threads": 2,
        "profiles": {"a": PROFILE},
    },
    {
        "profile": PROFILE,
        "predictor": {},
        "speculative": {"concurrency": [8]},
        "embedded": {},
        "sampling": {"settings": {"a": {}}, "checks": {}},
        "concurrency": {"generation": {}},
        "dissect": {},
        "check": {"ttft_s": {}},
    },
]
CASE = {"model": "m", "user": "Hi"} | {
    name: {} for name in ("sampler", "contract", "speculation", "deployment", "policy")
}


def blocks(values, schema, definitions, path=()):
    """Each mapping of settings in the values, with its path and its schema."""
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    if not isinstance(values, dict):
        return
    for choice in [*schema.get("anyOf", []), *schema.get("oneOf", [])]:
        yield from blocks(values, choice, definitions, path)
    for entry in schema.get("patternProperties", {}).values():
        for name, own in values.items():
            yield from blocks(own, entry, definitions, (*path, name))
    if (
        "properties" in schema
        and set(schema.get("required", ())) <= values.keys() <= schema["properties"].keys()
    ):
        yield path, schema
        for name, own in values.items():
            yield from blocks(own, schema["properties"][name], definitions, (*path, name))


def with_each_default(values, schema):
    for path, block in blocks(values, schema, schema["$defs"]):
        for name, own in block["properties"].items():
            place = stated = json.loads(json.dumps(values))
            for key in path:
                place = place[key]
            if "default" in own and name not in place:
                place[name] = own["default"]
                yield ".".join([*path, name]), stated


def meaning(values):
    """With all that depends on whether a key was stated."""
    config, fleet = load_config(values), FleetSeen(replicas=6, routing="least_loaded")
    entries = [*config.replays().values(), *config.plan.values()]
    return (
        config.model_dump(),
        [study.name for study in config.reported_studies()],
        {name: profile.model_dump() for name, profile in config.all_profiles().items()},
        [(each.like(fleet).model_dump(), each.states_requests()) for each in entries],
        [each.prefill.is_open() for each in entries if each.prefill],
        [
            (plan.states_replicas(), plan.model_fields_set & {"data_parallel", "expert_parallel"})
            for plan in config.plan.values()
        ],
    )


@pytest.fixture(autouse=True)
def in_the_checkout(monkeypatch):
    """The defaults that are shipped files name them as a study folder has them."""
    monkeypatch.chdir(WORKFLOW_ROOT)


@pytest.mark.parametrize("values", CONFIGS, ids=lambda values: next(iter(values)))
def test_stating_a_documented_default_changes_nothing(values):
    left_out, stated = meaning(values), dict(with_each_default(values, SCHEMAS["config"]))
    assert stated and [path for path, own in stated.items() if meaning(own) != left_out] == []


def test_stating_a_documented_default_changes_no_case():
    stated = dict(with_each_default(CASE, SCHEMAS["case"]))
    assert stated and [path for path, own in stated.items() if Case(**own) != Case(**CASE)] == []


def test_those_configs_have_every_block():
    schema = SCHEMAS["config"]
    seen = {block["title"] for values in CONFIGS for _, block in blocks(values, schema, schema["$defs"])}
    assert {name for name, block in schema["$defs"].items() if "properties" in block} - seen == set()


@pytest.mark.parametrize("schema", SCHEMAS.values(), ids=SCHEMAS)
def test_every_setting_is_described_in_the_schemas_and_on_the_page(schema):
    for block in [schema, *schema["$defs"].values()]:
        for name, own in block.get("properties", {}).items():
            assert own["description"].strip("."), f"{block['title']}.{name} has no description"
            row = rf"^\| `{name}` \|.*\| {re.escape(own['description'])} \|$"
            assert re.search(row, PAGE, re.MULTILINE), f"{block['title']}.{name} is not on the page"


@pytest.mark.parametrize(
    ("values", "path"),
    [
        ({"profile": {"timing": {"disturbed_ratio": 1.15}}}, "profile.timing.disturbed_ratio"),
        ({"concurrency": {"readout_temperature": 1}}, "concurrency.readout_temperature"),
        ({"concurrency": {"floor_logprob": -30}}, "concurrency.floor_logprob"),
    ],
)
def test_a_constant_is_no_setting(values, path):
    with pytest.raises(InputError, match=f"{path}: unknown setting"):
        load_config(values)
