import re

import pytest
from pydantic import ValidationError

from inferlab.planning.settings import Plan
from inferlab.scenario.deployment import Deployment
from inferlab.scenario.traffic import Traffic
from inferlab.settings import describe_mistakes
from inferlab.studies.replay.settings import Cell, Configurations, Search, WhatIf


@pytest.mark.parametrize("kind", [Cell, Search, WhatIf, Plan])
def test_every_key_of_a_deployment_and_of_its_traffic_is_taken_everywhere(kind):
    assert {*Deployment.model_fields, *Traffic.model_fields, "objectives"} <= set(kind.model_fields)


def test_a_list_is_a_sweep_in_any_order_and_survives_a_tasks_spec():
    search = Search(routing=["RANDOM", "prefix_aware"], replicas=[4, 2, 4], kv_cache="fp8")
    again = Configurations.model_validate(search.configurations())
    assert (
        search.configurations()
        == Search(routing=["prefix_aware", "random"], replicas=[2, 4], kv_cache=["fp8"]).configurations()
    )
    assert [(each.replicas, each.routing, each.kv_cache) for each in again.deployments()] == [
        (replicas, routing, "fp8") for replicas in (2, 4) for routing in ("prefix_aware", "random")
    ]


def test_a_what_if_gives_its_keys_to_all_its_parts_and_adds_requests_for_twice_the_traffic():
    what_if = WhatIf(timings="t", routing="least_loaded", replicas=3)
    cells = what_if.cells("a")
    assert {each.routing for each in (*cells.values(), *what_if.search().deployments())} == {"least_loaded"}
    twice = cells["a-twice-on-6-replicas"]
    assert (twice.replicas, twice.traffic_scale, twice.rate_scale) == (6, 2, 1)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"replicas": [1, 0]}, "replicas: .*greater than or equal to 1"),
        ({"replicas": 1025}, "replicas: .*1024"),
        ({"replicas": 1024, "data_parallel": 16}, "above the limit of 8,192"),
        ({"routing": ["random", "sticky"]}, "routing: .*'prefix_aware'"),
        ({"max_num_seqs": []}, "empty list"),
        ({"max_num_seqs": range(1, 100), "replicas": range(1, 100)}, "more than the limit of 512"),
        ({"tensor_parallel": [1, 2], "kv_blocks": 9}, "one TP degree"),
        ({"synthetic": {"requests": 10**9}}, "synthetic.requests"),
        ({"rate_per_s": 1, "traffic_scale": 2}, "not both"),
        ({"concurrency": 4}, "a closed loop has none"),
    ],
)
def test_a_mistake_is_named(keys, said):
    with pytest.raises(ValidationError) as raised:
        Search(**keys)
    assert re.search(said, describe_mistakes(raised.value))


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        (Cell, {"engine": "sglang"}),
        (WhatIf, {"engine": "trtllm", "timings": "local"}),
        (Search, {"engine": ["sglang", "trtllm"]}),
        (Plan, {"engine": "sglang", "model": "m", "trace": "t.csv"}),
    ],
)
def test_a_version_of_vllm_is_refused_where_no_engine_is_vllm(kind, keys):
    with pytest.raises(ValidationError, match="engine_version is a version of vLLM"):
        kind(engine_version="0.11", **keys)


def test_in_a_sweep_of_engines_only_vllm_gets_the_versions():
    search = Search(engine=["vllm", "sglang"], engine_version=["0.11", "0.24"])
    stated = [each.stated() for each in Configurations(**search.configurations()).deployments()]
    assert [(each["engine"], each["engine_version"]) for each in stated] == [
        ("sglang", None),
        ("vllm", "0.11"),
        ("vllm", "0.24"),
    ]
    assert Cell(**stated[0]).engine == "sglang"  # as a plan's option is replayed
