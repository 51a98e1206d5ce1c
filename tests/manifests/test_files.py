import json
import re
import shlex
import subprocess

import kubernetes_validate
import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

from inferlab.manifests.commands import OPTIONS_FILE
from inferlab.manifests.files import files_of
from inferlab.manifests.notes import notes_on
from inferlab.manifests.option import Option
from inferlab.manifests.settings import Kubernetes
from inferlab.pipeline.config import load_config
from manifests.written import POLICY, USUAL, changed, container_of, fitted, objects_of, option_of, pod_of
from plans import MODEL, QWEN2_5, written

POOLS = {"prefill": {"replicas": 2, "tensor_parallel": 2}}
PLANS = {
    "plain": {},
    "sglang": {"engine": "sglang", "routing": "cache_aware"},
    "trtllm": {"engine": "trtllm", "routing": "round_robin"},
    "vllm pools": POOLS,
    "sglang pools": POOLS | {"engine": "sglang"},
    "llm-d": {"routing": "llm_d"},
    "dynamo pools": POOLS | {"routing": "dynamo_kv"},
}
CUSTOM_KINDS = {"ScaledObject", "PodMonitor", "DynamoGraphDeployment"}
CLUSTER = Kubernetes(
    name="y", namespace="1e3", node_selector={"pool": "007"}, monitor_labels={"release": "no"}
)


def scaling(option):
    return changed(option, {"autoscale": POLICY}, replicas=POLICY["max_replicas"])


def said(option, kubernetes=USUAL):
    notes = notes_on(Option.of(option, kubernetes))
    assert all(note in files_of(option, kubernetes)["README.md"] for note in notes)
    return " ".join(notes)


def as_kubernetes_expands(words):
    return [
        re.sub(r"\$\$|\$\([^)]*\)", lambda found: "$" if found[0] == "$$" else "?", word) for word in words
    ]


@pytest.mark.parametrize("keys", PLANS.values(), ids=PLANS)
def test_the_core_objects_meet_kubernetes_schemas_and_the_check_is_a_valid_config(keys):
    option = scaling(option_of(**keys))
    objects = objects_of(option, CLUSTER)
    assert objects
    for kind in objects.keys() - CUSTOM_KINDS:
        for each in objects[kind]:
            assert kubernetes_validate.validate(each, "1.30", strict=True)
    for own in (option, fitted(option)):
        check = yaml.safe_load(files_of(own, CLUSTER)["check.yaml"])
        replay = load_config(check).replay
        assert (replay.what_if or replay.cells)["as-planned"].objectives.ttft_s == 2


def test_the_readme_names_the_prometheus_that_the_autoscaler_depends_on():
    files = files_of(scaling(option_of()), USUAL)
    trigger = yaml.safe_load(files["apply/scaled-object.yaml"])["spec"]["triggers"][0]
    address = trigger["metadata"]["serverAddress"]
    assert f"KEDA queries Prometheus at `{address}`" in files["README.md"]


def test_the_schemas_refuse_a_misspelled_field():
    (deployment,) = objects_of(option_of())["Deployment"]
    deployment["spec"]["template"]["spec"]["gracePeriod"] = 1
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(deployment, "1.30", strict=True)


def test_a_pod_runs_the_plans_command_on_its_gpus_with_time_to_start_and_to_drain():
    option = option_of(tensor_parallel=2, data_parallel=2, replicas=3, engine_version="0.11")
    objects = objects_of(option | {"longest_e2e_s": 400.0})
    container = container_of(objects)
    assert container["command"] == [*shlex.split(option["command"]), "--host", "0.0.0.0", "--port", "8000"]
    assert container["image"] == "vllm/vllm-openai:v0.11.0"
    assert container["resources"]["limits"] == {"nvidia.com/gpu": "4"}
    assert objects["Deployment"][0]["spec"]["replicas"] == 3
    assert pod_of(objects)["terminationGracePeriodSeconds"] > 800
    assert [sorted(each) for each in container["env"]] == [["name", "valueFrom"]]
    slow = changed(option, {"autoscale": POLICY | {"cold_start_s": 900}})
    probe = container_of(objects_of(slow))["startupProbe"]
    assert probe["periodSeconds"] * probe["failureThreshold"] >= 3 * 900


def test_an_amd_gpu_is_asked_for_by_its_own_resource():
    container = container_of(objects_of(option_of(gpus={"mi300x": {}})))
    assert container["resources"]["limits"] == {"amd.com/gpu": "1"}


@pytest.mark.parametrize("name", ["plain", "sglang", "vllm pools", "sglang pools"])
def test_clients_reach_the_router_which_finds_the_pods_that_are_scraped(name):
    option = option_of(**PLANS[name])
    objects = objects_of(option)
    pods = {each["spec"]["template"]["metadata"]["labels"]["app"] for each in objects["Deployment"]}
    (service,), servers = objects["Service"], pods - {"llm-router"}
    assert service["spec"]["selector"] == {"app": "llm" if name == "plain" else "llm-router"}
    assert set(objects["PodMonitor"][0]["spec"]["selector"]["matchExpressions"][0]["values"]) == servers
    if name != "plain":
        words = container_of(objects, "llm-router")["command"]
        assert words[words.index("--policy") + 1] == option["routing"]
        assert {word for word in words if word.startswith("app=")} == {f"app={each}" for each in servers}
    if "sglang" in name:
        assert container_of(objects)["command"].count("--enable-metrics") == 1


def test_only_the_decode_pool_is_left_to_the_autoscaler():
    objects = objects_of(scaling(option_of(**POOLS)))
    sizes = {each["metadata"]["name"]: each["spec"].get("replicas") for each in objects["Deployment"]}
    assert sizes == {"llm": None, "llm-prefill": 2, "llm-router": 1}
    assert objects["ScaledObject"][0]["spec"]["scaleTargetRef"]["name"] == "llm"
    prefill = container_of(objects, "llm-prefill")
    assert prefill["resources"]["limits"] == {"nvidia.com/gpu": "2"}
    assert prefill["env"][-1]["name"] == "VLLM_NIXL_SIDE_CHANNEL_HOST"


def test_a_prefill_pool_on_another_gpu_is_kept_off_the_decode_pools_nodes():
    option, cluster = (
        option_of(prefill={"replicas": 1, "gpu": "h200_sxm"}),
        Kubernetes(node_selector={"gpu": "h100"}),
    )
    objects = objects_of(option, cluster)
    assert pod_of(objects)["nodeSelector"] == {"gpu": "h100"}
    assert "nodeSelector" not in pod_of(objects, "llm-prefill")
    assert "prefill_node_selector" in said(option, cluster)


def test_dynamo_runs_both_pools():
    (graph,) = objects_of(option_of(**PLANS["dynamo pools"]))["DynamoGraphDeployment"]
    prefill = graph["spec"]["services"]["prefill"]
    assert list(graph["spec"]["services"]) == ["Frontend", "decode", "prefill"]
    assert (prefill["replicas"], prefill["resources"]["limits"]) == (2, {"gpu": "2"})
    assert prefill["extraPodSpec"]["mainContainer"]["args"][:4] == ["-m", "dynamo.vllm", "--model", MODEL]


@pytest.mark.parametrize(
    "routing", ["least_loaded", "prefix_aware", "vllm_balancer", "llm_d_precise", "session"]
)
def test_a_router_that_is_not_written_is_never_replaced_in_silence(routing):
    assert "not what was simulated" in said(option_of() | {"routing": routing})
    pools = option_of(**POOLS) | {"routing": routing, "router_command": None}
    assert "Service" not in objects_of(pools)
    assert "clients have no address" in said(pools)


def test_a_fleet_whose_metrics_are_not_known_stays_at_its_largest():
    option = scaling(option_of(**PLANS["trtllm"]))
    objects = objects_of(option)
    assert "ScaledObject" not in objects
    assert objects["Deployment"][0]["spec"]["replicas"] == POLICY["max_replicas"]
    assert "There is no ScaledObject" in said(option)


def test_a_replica_on_several_nodes_gets_no_deployment():
    option = scaling(option_of(tensor_parallel=4, gpus={"h100_sxm": {"gpus_per_node": 2}}))
    assert not objects_of(option)
    assert "spans 2 nodes" in said(option)


def test_a_fitted_server_keeps_its_own_deployment_and_service():
    objects = objects_of(fitted(scaling(option_of(**PLANS["sglang"]))), Kubernetes(name="chat"))
    assert objects["ScaledObject"][0]["spec"]["scaleTargetRef"]["name"] == "chat"
    assert {each["metadata"]["name"] for each in objects["Deployment"] + objects["Service"]} == {
        "chat-router"
    }


def test_a_placeholder_is_called_out():
    assert "YOUR_INT4_CHECKPOINT is a placeholder" in said(option_of(weights="int4"))


def test_a_local_model_is_mounted_and_keeps_its_name(tmp_path):
    model = written(tmp_path / "it's $(HOME): #1", QWEN2_5)
    objects = objects_of(option := option_of(model=model))
    words = as_kubernetes_expands(container_of(objects)["command"])
    assert (words[2], words[-2:]) == ("/model", ["--served-model-name", model])
    assert pod_of(objects)["volumes"][0]["persistentVolumeClaim"]["claimName"] == "models"
    assert "PersistentVolumeClaim" in said(option)


ODD = [
    "'",
    '"',
    "\n",
    "\n---\n",
    "$(HF_TOKEN)",
    "$",
    "{{",
    " #",
    ": ",
    "模型",
    "\u2028",
    "\x85",
    "```",
    "\\",
    " ",
    "&&",
]


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(
    st.lists(st.sampled_from([*ODD, "-", "a"]), min_size=1, max_size=6).map(
        lambda parts: "./" + "".join(parts)
    )
)
@example("./" + "long " * 900)
def test_a_models_name_stays_text_and_changes_nothing_else(model):
    def named(name):
        option = scaling(option_of())
        config = option["config"].replace(json.dumps(MODEL), json.dumps(name))
        return option | {"command": option["command"].replace(MODEL, shlex.quote(name)), "config": config}

    odd, plain = objects_of(named(model)), objects_of(named("./plain"))
    assert as_kubernetes_expands([container_of(odd)["command"].pop()]) == [model]
    container_of(plain)["command"].pop()
    assert odd == plain
    assert yaml.safe_load(files_of(named(model), USUAL)["check.yaml"])["timings"]["live"]["model"] == model


def test_tensorrt_llms_options_reach_their_file_as_text(tmp_path):
    option, draft = option_of(**PLANS["trtllm"]), "".join(ODD) + "$(touch ran)"
    options = json.dumps({"speculative_model_dir": draft})
    command = f"printf %s {shlex.quote(options)} >{option['command'].partition('>')[2]}"
    words = as_kubernetes_expands(container_of(objects_of(option | {"command": command}))["command"])
    assert words[words.index("--extra_llm_api_options") + 1] == OPTIONS_FILE
    words = [word.replace(OPTIONS_FILE, "options").replace("trtllm-serve", "echo") for word in words]
    assert subprocess.check_output(words, cwd=tmp_path, text=True).startswith(f"{MODEL} --tp_size 1")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"options": options}


def test_a_name_that_kubectl_would_read_as_a_boolean_or_a_number_is_quoted():
    service = files_of(option_of(), CLUSTER)["apply/service.yaml"]
    assert "name: 'y'" in service
    assert "namespace: '1e3'" in service
