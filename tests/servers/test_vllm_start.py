"""Every kind of command, and every rule that shows without a GPU, against vLLM's own start."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from inferlab.architecture.described import describe_model
from inferlab.architecture.hub import model_folder
from inferlab.architecture.model_files import QUANTISATION, quantisation_file
from inferlab.planning.recipes import serve_command
from inferlab.serving.versions import CATALOG_VLLM
from plans import QWEN2_5, QWEN2_5_DRAFT, YARN, cell_of, hardware_of, written
from real_servers import CACHE, PROGRAMS, VLLM_ENVIRONMENT, needs
from vllm_source import disagreements, unknown_flags

pytestmark = [needs("vllm-source"), pytest.mark.usefixtures("catalog")]
DENSE, MOE, HYBRID = "Qwen/Qwen3-8B", "Qwen/Qwen3-30B-A3B", "Qwen/Qwen3.5-27B"
GEMMA, KIMI = "google/gemma-4-26B-A4B", "moonshotai/Kimi-K2-Instruct"
AWQ = {"quantization_config": {"quant_method": "awq", "bits": 4, "group_size": 128, "zero_point": True}}
WRITTEN = {"qwen2.5": QWEN2_5, "draft": QWEN2_5_DRAFT, "yarn": QWEN2_5 | YARN, "awq": QWEN2_5 | AWQ}
for head, suffix in {"EAGLE": "", "EAGLE3": "Eagle3"}.items():
    WRITTEN[f"YOUR_{head}_CHECKPOINT"] = QWEN2_5 | {
        "model_type": "llama",
        "num_hidden_layers": 1,
        "architectures": [f"LlamaForCausalLM{suffix}"],
    }
USUAL = {"tensor_parallel": 1, "expert_parallel": 1, "max_num_seqs": 64, "max_num_batched_tokens": 2048}
DRAFT = {"k": 3, "alpha": 0.7, "draft": "Qwen/Qwen3-0.6B"}

# A model, a GPU and the keys of a plan.
PLANNED = {
    "dense": (DENSE, "h100_sxm", {}),
    "short of memory": (DENSE, "rtx_4090", {}),
    "stated cache": (DENSE, "l40s", {"kv_blocks": 900, "block_size": 32, "kv_cache": "fp8_e4m3"}),
    "switched off": (DENSE, "h100_sxm", {"prefix_caching": False, "async_scheduling": False}),
    "dense ranks": (DENSE, "h100_sxm", {"tensor_parallel": 2, "data_parallel": 2}),
    "draft": (DENSE, "h100_sxm", {"speculation": DRAFT}),
    "draft ahead": (DENSE, "h100_sxm", {"speculation": DRAFT, "async_scheduling": True}),
    "ngram": (
        DENSE,
        "h100_sxm",
        {"speculation": {"k": 3, "alpha": 0.7, "method": "ngram", "drafting_pct": 30}},
    ),
    "mtp": (HYBRID, "h200_sxm", {"speculation": {"k": 2, "alpha": 0.7, "method": "mtp"}}),
    "eagle": ("qwen2.5", "h100_sxm", {"speculation": {"k": 3, "alpha": 0.7}}),
    "eagle3": ("qwen2.5", "h100_sxm", {"speculation": {"k": 3, "alpha": 0.7, "method": "eagle3"}}),
    "yarn": ("yarn", "h100_sxm", {}),
    "awq": ("awq", "l4", {"tensor_parallel": 2}),
    "fp8": (MOE, "l40s", {"weights": "fp8"}),
    "fp8 blocks": (MOE, "h100_sxm", {"weights": "fp8_per_block"}),
    "fp8 on ampere": ("Qwen/Qwen3-32B-FP8", "a100_sxm", {}),
    "cache widened": ("nvidia/Llama-3.1-70B-Instruct-FP8", "h200_sxm", {"kv_cache": "fp16"}),
    "weight-only nvfp4": ("nvidia/Qwen3.6-27B-NVFP4", "h100_sxm", {}),
    "mxfp4 and windows": ("openai/gpt-oss-20b", "l4", {}),
    "whole experts": ("Qwen/Qwen3-235B-A22B-FP8", "l40s", {"tensor_parallel": 8, "expert_parallel": 8}),
    "states": (HYBRID, "h100_sxm", {"max_num_seqs": 256}),
    "cached states": (HYBRID, "h100_sxm", {"prefix_caching": True}),
    "vision": (GEMMA, "h100_sxm", {"max_num_batched_tokens": 1024}),
    "chunks": ("meta-llama/Llama-4-Scout-17B-16E-Instruct", "h100_sxm", {"tensor_parallel": 4}),
    "decode pool": (DENSE, "h100_sxm", {"prefill": {"replicas": 1}, "routing": "llm_d_precise"}),
    "offload": (DENSE, "h100_sxm", {"kv_offload": {"size_gib": 100}}),
    "nodes": (KIMI, "gb200", {"tensor_parallel": 8}),
    "ranks on nodes": (KIMI, "gb200", {"data_parallel": 8, "expert_parallel": 8}),
}
# The same for a cell, with words of our refusal and of vLLM's.
REFUSED = {
    "long": (DENSE, "rtx_4090", {}, "cannot hold one request", "To serve at least one request"),
    "context": (
        "yarn",
        "h100_sxm",
        {"max_model_len": 131_073},
        "beyond the model's",
        "greater than the derived",
    ),
    "budget": (
        DENSE,
        "h100_sxm",
        {"max_num_batched_tokens": 32},
        "at least max_num_seqs",
        "greater than or equal",
    ),
    "sequences": (HYBRID, "h100_sxm", {"max_num_seqs": 512}, "cache's blocks", "exceeds available Mamba"),
    "block": (
        HYBRID,
        "h100_sxm",
        {"prefix_caching": True, "max_num_batched_tokens": 512},
        "whole block",
        "Mamba cache align mode",
    ),
    "sliced experts": (
        "Qwen/Qwen3-235B-A22B-FP8",
        "h100_sxm",
        {"tensor_parallel": 8},
        "192 wide",
        "weight = 192",
    ),
    "sliced blocks": (
        "Qwen/Qwen3-32B-FP8",
        "h100_sxm",
        {"tensor_parallel": 16},
        "1,600 wide",
        "partition = 1600",
    ),
    "vocabulary": (
        "qwen2.5",
        "h100_sxm",
        {"speculation": DRAFT | {"draft": "draft"}},
        "draft's vocabulary",
        "same vocabulary size",
    ),
    "ngram ahead": (
        DENSE,
        "h100_sxm",
        PLANNED["ngram"][2] | {"async_scheduling": True},
        "n-gram",
        "async scheduling",
    ),
    "modelopt": (
        "nvidia/Llama-3.1-70B-Instruct-FP8",
        "a100_sxm",
        {"tensor_parallel": 2, "kv_cache": "bf16"},
        "FP8 cores",
        "Minimum capability",
    ),
    "groups": (
        "nvidia/NVIDIA-Nemotron-3-Nano-30B-A3B-BF16",
        "gb200",
        {"tensor_parallel": 16},
        "8 groups",
        "divide num_groups",
    ),
    "tied": ("nvidia/Gemma-4-26B-A4B-NVFP4", "b200_sxm", {}, "is its embedding", "tie_weights"),
}


def copy_config(model, folder):
    """Under its Hub id, so that vLLM gets the command as it is printed."""
    config = model_folder(model, "config")
    config = config if config.is_file() else config / "config.json"
    (folder / model).mkdir(parents=True)
    shutil.copy(config, folder / model / "config.json")
    if quantisation_file(config).is_file():
        shutil.copy(quantisation_file(config), folder / model / QUANTISATION)


def case_of(model, scenario):
    gpu = scenario.start.launch.gpu._asdict()
    return {
        "command": serve_command(model, describe_model(model)[1], scenario),
        "cache_bytes": int(scenario.start.cache_bytes),
        "gpu": {name: gpu[name] for name in ("name", "capability", "memory_gib", "node_gpus")},
    }


def other_node(case):
    return case | {"command": case["command"].replace("--node-rank 0", "--node-rank 1") + " --headless"}


def with_longer_context(case, scenario):
    """By twice the step that it is rounded to, and the margin for the cache's error."""
    tokens = scenario.server.max_model_len + 2048 + 2**29 // scenario.start.paging.token_bytes()
    return case | {"command": f"{case['command']} --max-model-len {tokens}"}


def vllms_answers(cases, folder):
    (folder / "cases.json").write_text(json.dumps(cases))
    environment = [
        *VLLM_ENVIRONMENT,
        "HF_HUB_OFFLINE=1",
        f"VLLM_CACHE_ROOT={folder}",
        "VLLM_LOGGING_LEVEL=ERROR",
    ]
    program = [PROGRAMS["vllm-source"], Path(__file__).with_name("vllm_start.py")]
    subprocess.run(["env", *environment, *program, "cases.json", "answers.json"], cwd=folder, check=True)
    return json.loads((folder / "answers.json").read_text())


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    """Our scenarios, and vLLM's answers."""
    folder, scenarios, cases = tmp_path_factory.mktemp("starts"), {}, {}
    models = {each[0] for each in (PLANNED | REFUSED).values()} | {DRAFT["draft"]}
    for model in models - set(WRITTEN):
        copy_config(model, folder)
    for name, fields in WRITTEN.items():
        written(folder / name, fields)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for name, (model, gpu, keys, *_) in (PLANNED | REFUSED).items():
            if name in PLANNED:
                scenarios[name] = hardware_of(model, gpu, **USUAL | keys).candidates[0]
            else:
                scenarios[name] = cell_of(model, gpu, **USUAL | keys)
            cases[name] = case_of(model, scenarios[name])
    cases |= {f"{name}, the second": other_node(cases[name]) for name in ("nodes", "ranks on nodes")}
    cases["longer"] = with_longer_context(cases["short of memory"], scenarios["short of memory"])
    return scenarios, vllms_answers(cases, folder)


@pytest.mark.parametrize("name", PLANNED)
def test_a_plans_command_starts_and_runs_what_was_simulated(compared, name):
    scenario, theirs = (each[name] for each in compared)
    assert "refusal" not in theirs, theirs["refusal"]
    server, start = scenario.server, scenario.start
    for setting in ("max_num_seqs", "max_model_len", "prefix_caching", "async_scheduling"):
        assert getattr(server, setting) == theirs[setting], setting
    assert server.max_num_batched_tokens - server.drafting_tokens == theirs["scheduled_tokens"]
    assert start.launch.sizing.kv_bits == theirs["kv_bits"]
    if start.launch.sizing.state_bytes():  # transformers keeps one more input of each convolution than vLLM
        assert 0.97 * theirs["blocks"] <= start.paging.blocks(start.cache_bytes) <= theirs["blocks"]
        assert server.block_size == pytest.approx(theirs["block_size"], rel=0.03)
    else:
        assert start.paging.blocks(start.cache_bytes) == theirs["blocks"]
        assert server.block_size == theirs["block_size"]


@pytest.mark.parametrize("name", REFUSED)
def test_what_is_said_not_to_start_is_refused_for_that_cause(compared, name):
    scenario, theirs = (each[name] for each in compared)
    *_, our_words, their_words = REFUSED[name]
    (ours,) = scenario.engine.refusals(scenario.start)
    assert our_words in ours and their_words in theirs.get("refusal", "it started")


def test_the_other_nodes_start_as_the_note_says(compared):
    for name in ("nodes", "ranks on nodes"):
        assert compared[1][f"{name}, the second"]["blocks"] == compared[1][name]["blocks"]


def test_a_much_longer_context_would_not_start(compared):
    assert "To serve at least one request" in compared[1]["longer"]["refusal"]


def test_only_the_language_model_is_loaded(compared):
    for name, model in {"vision": GEMMA, "states": HYBRID}.items():
        assert compared[1][name]["weights"] == pytest.approx(describe_model(model)[1].parameters, rel=0.002)


def test_the_scales_that_are_priced_are_those_that_are_loaded(compared):
    methods = {name: " ".join(compared[1][name]["quantisation"]) for name in PLANNED}
    assert (
        "PerBlock" in methods["fp8 blocks"]
        and "PerTensor" in methods["fp8"]
        and "Block" not in methods["fp8"]
    )
    assert "W4A16" in methods["weight-only nvfp4"]


@pytest.mark.parametrize(
    ("package", "version"),
    [("vllm-source/source/vllm", CATALOG_VLLM), ("vllm/lib/python3.11/site-packages/vllm", (0, 16))],
)
def test_the_rules_and_flags_are_in_the_source_of_each_version_at_hand(package, version):
    assert not disagreements(CACHE / package, version) and not unknown_flags(CACHE / package, version)
