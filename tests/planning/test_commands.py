"""Commands that start and run what was simulated. tests/servers takes them through vLLM itself."""

import random
import shlex

import pandas as pd
import pytest

import inferlab
from inferlab.architecture.described import describe_model
from inferlab.planning import estimate
from inferlab.planning.recipes import serve_command
from inferlab.scenario.description import columns_of, doubts_of
from plans import (
    LENGTHS,
    MODEL,
    ONE_WAY,
    QWEN2_5,
    QWEN2_5_DRAFT,
    YARN,
    best,
    cell_of,
    commands,
    frame,
    hardware_of,
    replayed,
    written,
)

pytestmark = [pytest.mark.usefixtures("catalog"), pytest.mark.slow]
BLOCK_FP8, MOE, HYBRID = "Qwen/Qwen3-32B-FP8", "Qwen/Qwen3-30B-A3B", "Qwen/Qwen3.5-27B"
GEMMA, KIMI, LLAMA_70B = (
    "google/gemma-4-26B-A4B",
    "moonshotai/Kimi-K2-Instruct",
    "meta-llama/Meta-Llama-3.1-70B",
)
NGRAM = {"k": 3, "alpha": 0.7, "method": "ngram", "drafting_pct": 30}
DRAFT = {"k": 3, "alpha": 0.7, "draft": "Qwen/Qwen3-0.6B"}


def value_of(flag, command):
    words = shlex.split(command)
    return words[words.index(flag) + 1]


def test_the_context_is_the_longest_that_fits_or_the_users():
    lengths = {"prompt_tokens": 1000, "output_tokens": 200}
    assert value_of("--max-model-len", *commands(BLOCK_FP8, **lengths)) == "40960"
    assert value_of("--max-model-len", *commands(BLOCK_FP8, **lengths, max_model_len=3000)) == "3000"
    (small,) = hardware_of(MODEL, "rtx_4090", **ONE_WAY).candidates
    spare_tokens = 16 * small.cache.blocks - small.server.max_model_len
    assert 2**29 <= spare_tokens * (36 * 2 * 8 * 128 * 2) < 2**30  # layers, K and V, heads, width, bytes
    assert "lower it to 40,960" in hardware_of(MODEL, **ONE_WAY, max_model_len=50_000)
    assert "with a max_model_len of 2" in hardware_of(MODEL, "rtx_4090", **ONE_WAY, max_model_len=40_000)


def test_yarn_extends_the_context_of_a_plan(tmp_path):
    model = written(tmp_path, QWEN2_5 | YARN)
    assert value_of("--max-model-len", *commands(model, prompt_tokens=60_000)) == "131072"


def test_recurrent_layers_limit_the_sequences_and_get_no_prefix_hits():
    hardware = hardware_of(HYBRID, tensor_parallel=1, max_num_batched_tokens=2048)
    assert [each.server.max_num_seqs for each in hardware.candidates] == [32, 64, 128, 256]
    assert "--no-enable-prefix-caching" in hardware.commands_of(hardware.candidates[0]).command
    trace = frame(20, 0.2, 4096, 5, hash_ids=[[1, 2, 3, 4, 5, 6, 7, 8]] * 20)
    keys = {"model": HYBRID, "gpu": "h100_sxm", "trace": trace, "max_num_seqs": 64}
    assert not inferlab.replay(**keys).requests["prefix_hit_tokens"].any()
    assert set(inferlab.replay(**keys, prefix_caching=True).requests["prefix_hit_tokens"]) == {0, 3072}
    (command,) = commands(HYBRID, prefix_caching=True, max_num_seqs=64)
    assert "--block-size 1024 --enable-prefix-caching --mamba-cache-mode align" in command


def test_what_would_not_start_is_dropped_from_a_plan_and_priced_elsewhere():
    said = "vLLM 0.24 would not start"
    assert hardware_of(HYBRID, tensor_parallel=1, max_num_seqs=512).startswith(said)
    run = inferlab.replay(model=HYBRID, gpu="h100_sxm", trace=frame(20, 1, 100, 5), max_num_seqs=512)
    found = estimate(HYBRID, "h100_sxm", prompt_tokens=100, output_tokens=5, max_num_seqs=512)
    assert run.requests["ttft_s"].gt(0).all() and found.ttft_s > 0
    for notes in (run.notes, found.notes, [columns_of(cell_of(HYBRID, max_num_seqs=512))["doubts"]]):
        assert any(note.startswith(said) and "max_num_seqs of 512" in note for note in notes)
    assert not doubts_of(cell_of(HYBRID, max_num_seqs=256))


def test_experts_with_block_scales_are_not_cut_to_192_columns():
    model = "Qwen/Qwen3-235B-A22B-FP8"
    hardware = hardware_of(model, "l40s")
    assert {each.deployment.expert_parallel for each in hardware.candidates} == {8}
    assert "192 wide" in hardware_of(model, "l40s", expert_parallel=1)


@pytest.mark.parametrize(
    ("version", "started"),
    [("0.24", {"fp8": "fp8", "fp8_per_block": "fp8_block"}), ("0.19", {"fp8": "fp8"})],
)
def test_the_fp8_scales_that_are_priced_are_those_that_the_command_loads(version, started):
    hardware = hardware_of(MOE, **ONE_WAY, weights="fp8", engine_version=version)
    priced = {
        value_of("--quantization", hardware.commands_of(each).command): matrix.precision
        for each in hardware.candidates
        for matrix in each.timings.sizing.matrices
        if matrix.role.name == "EXPERTS"
    }
    assert priced == started


def test_an_option_with_block_scales_replays_as_it_was_planned():
    option = best(model=MOE, weights="fp8_per_block", **LENGTHS, **ONE_WAY)
    assert replayed(option).requests["ttft_s"].quantile(0.99) == option["p99_ttft_s"]


def test_a_multimodal_checkpoint_loads_only_its_language_model():
    assert commands(GEMMA, max_num_batched_tokens=1024)[0].endswith("--language-model-only")
    (command,) = commands("Qwen/Qwen3-VL-8B-Instruct", engine_version="0.11")
    assert value_of("--limit-mm-per-prompt", command) == '{"image": 0, "video": 0, "audio": 0}'
    assert "choose engine_version 0.19" in hardware_of(GEMMA, **ONE_WAY, engine_version="0.11")


def test_a_replica_beyond_one_node_says_how_to_start_the_others():
    keys = {"tensor_parallel": 8, "expert_parallel": 8, "max_num_seqs": 64}
    (command,) = commands(KIMI, "gb200", **keys)
    assert "--nnodes 2 --node-rank 0 --master-addr" in command and "--trust-remote-code" not in command
    nodes, code = doubts_of(cell_of(KIMI, "gb200", **keys))
    assert "--headless" in nodes and "--trust-remote-code" in code
    assert "--nnodes" not in commands(KIMI, "b200_sxm", **keys)[0]
    assert commands(KIMI, "gb200", **keys, engine_version="0.11")[0].endswith("-backend ray")


def test_a_draft_must_have_its_targets_vocabulary_size(tmp_path):
    target = written(tmp_path / "target", QWEN2_5)
    other, same = (written(tmp_path / str(n), QWEN2_5_DRAFT | {"vocab_size": n}) for n in (151936, 152064))
    assert "151,936 tokens must equal" in hardware_of(target, **ONE_WAY, speculation=DRAFT | {"draft": other})
    assert same in commands(target, speculation=DRAFT | {"draft": same})[0]


@pytest.mark.parametrize(
    ("speculation", "is_async", "tokens"),
    [(DRAFT, False, 4096 - 256), (NGRAM, False, 4096), ({"k": 3, "alpha": 0.7}, True, 4096)],
)
def test_a_drafter_changes_the_scheduling_as_in_vllm(speculation, is_async, tokens):
    server = cell_of(MODEL, **ONE_WAY, speculation=speculation).server
    assert server.async_scheduling == is_async
    assert server.max_num_batched_tokens - server.drafting_tokens == tokens


def test_block_fp8_is_not_offered_on_the_rtx_pro_6000_for_that_version():
    assert "cannot run FP8 with block scales" in hardware_of(BLOCK_FP8, "rtx_pro_6000_server")
    (command,) = commands(MOE, "rtx_pro_6000_server", weights="fp8")
    assert value_of("--quantization", command) == "fp8"


def test_sparse_attention_is_not_offered_before_hopper():
    keys = {"tensor_parallel": 16, "expert_parallel": 16}
    assert "no kernels for sparse attention" in hardware_of("deepseek-ai/DeepSeek-V3.2", "a100_sxm", **keys)
    assert commands("deepseek-ai/DeepSeek-V3.2", "h200_sxm", **keys)


def test_fp8_on_an_a100_saves_memory_and_no_arithmetic_and_is_marked():
    keys = {"prompt_tokens": 4000, "output_tokens": 20}
    wide, narrow = (estimate(MODEL, "a100_sxm", weights=name, **keys) for name in ("bf16", "fp8"))
    assert narrow.ttft_s == pytest.approx(wide.ttft_s, rel=0.05) and narrow.tpot_s < 0.75 * wide.tpot_s
    assert any("estimate for fp8 run weight-only" in note for note in narrow.notes)
    assert commands(BLOCK_FP8, "a100_sxm")


def test_w4a16_nvfp4_is_not_priced_on_fp4_cores(tmp_path):
    def prefill_s(algorithm, gpu):
        fields = QWEN2_5 | ({"quantization_config": {"quant_algo": algorithm}} if algorithm else {})
        return estimate(
            written(tmp_path / str(algorithm), fields), gpu, prompt_tokens=8000, output_tokens=2
        ).ttft_s

    for gpu in ("b200_sxm", "h100_sxm"):
        assert prefill_s("W4A16_NVFP4", gpu) == pytest.approx(prefill_s(None, gpu), rel=0.05)
    assert prefill_s("NVFP4", "b200_sxm") < 0.8 * prefill_s(None, "b200_sxm")


def test_a_request_beyond_the_context_leaves_the_fleet_as_it_is():
    trace = frame(600, 3, 1200, 200)
    long = pd.concat([trace, trace[300:301].assign(prompt_tokens=200_000)]).sort_values("arrival_s")
    keys = {
        "model": LLAMA_70B,
        "weights": "fp8",
        "gpus": {"h200_sxm": {}},
        **ONE_WAY,
        "tensor_parallel": [1, 2],
    }
    without, with_it = (best(trace=each, **keys) for each in (trace, long))
    assert with_it["rejected_pct"] > 0
    assert (with_it["gpus"], with_it["command"]) == (without["gpus"], without["command"])
    # Here one request of the model's whole context does not fit, and need not.
    small = {"model": "meta-llama/Meta-Llama-3.1-8B", "gpu": "l4"}
    assert commands(**small, trace=long) == commands(**small, trace=trace)


@pytest.mark.parametrize(
    ("gpu", "version", "limits"),
    [
        ("h100_sxm", "0.24", (1024, 8192)),
        ("b200_sxm", "0.24", (1024, 8192)),
        ("b200_sxm", "0.30", (1024, 16384)),
        ("a100_sxm", "0.11", (256, 2048)),
        ("l40s", "0.24", (256, 2048)),
    ],
)
def test_the_default_limits_are_those_of_the_gpu_and_the_version(gpu, version, limits):
    server = cell_of(MODEL, gpu, engine_version=version).server
    assert (server.max_num_seqs, server.max_num_batched_tokens) == limits


@pytest.mark.parametrize(
    ("version", "keys", "flag"),
    [
        ("0.11", {}, "--gpu-memory-utilization 0.9"),
        ("0.11", {"async_scheduling": False}, "--gpu-memory-utilization 0.9"),
        ("0.11", {"async_scheduling": True}, " --async-scheduling"),
        ("0.24", {"async_scheduling": False}, "--no-async-scheduling"),
    ],
)
def test_a_command_has_only_flags_of_its_version(version, keys, flag):
    assert commands(MODEL, engine_version=version, **keys)[0].endswith(flag)


@pytest.mark.parametrize(
    ("keys", "since"),
    [
        ({"engine_version": "0.11", "speculation": DRAFT}, "0.15"),
        ({"engine_version": "0.9", "async_scheduling": True}, "0.10"),
        ({"engine_version": "0.8"}, "0.9"),
    ],
)
def test_what_a_version_lacks_names_the_first_that_has_it_and_that_one_starts(keys, since):
    assert f"choose engine_version {since} or later" in hardware_of(MODEL, **ONE_WAY | keys)
    assert commands(MODEL, **keys | {"engine_version": since})


@pytest.mark.parametrize(
    ("model", "gpu", "keys", "said"),
    [
        (MOE, "h100_sxm", {"tensor_parallel": 4, "expert_parallel": 2}, "set expert_parallel to 1 or 4"),
        (MODEL, "gb200", {"tensor_parallel": 1, "data_parallel": 5}, "do not divide evenly between 2 nodes"),
        (MODEL, "h100_sxm", {"block_size": 8}, "blocks of 16 tokens"),
        (MODEL, "h100_sxm", {"speculation": {"k": 2, "alpha": 0.7, "method": "mtp"}}, "no multi-token"),
        (MODEL, "h100_sxm", {"speculation": DRAFT, "max_num_seqs": 4096}, "raise max_num_batched_tokens"),
        (MODEL, "mi300x", {"weights": "nvfp4"}, "for NVIDIA's GPUs"),
    ],
)
def test_a_plan_that_nothing_would_start_says_what_to_change(model, gpu, keys, said):
    assert said in hardware_of(model, gpu, **ONE_WAY | keys | {"device_memory_gib": 150})


def test_any_candidate_starts_and_holds_a_request_of_its_whole_context():
    rng, tried = random.Random(0), 0
    for _ in range(60):
        model = rng.choice([MODEL, BLOCK_FP8, MOE, HYBRID, GEMMA])
        keys = {
            "tensor_parallel": rng.choice([1, 2, 4]),
            "max_num_seqs": rng.choice([8, 256, 1024]),
            "max_num_batched_tokens": rng.choice([512, 8192]),
            "engine_version": rng.choice(["0.11", "0.19", "0.24"]),
            "prefix_caching": rng.choice([None, True, False]),
        }
        hardware = hardware_of(model, rng.choice(["l40s", "h100_sxm"]), **keys)
        for each in [] if isinstance(hardware, str) else hardware.candidates:
            tried += 1
            assert not each.engine.refusals(each.start)
            longest = frame(2, 0.001, each.server.max_model_len - 2, 2)
            stated = each.deployment.stated() | {"model": model, "gpu": hardware.name}
            assert inferlab.replay(trace=longest, **stated).requests["rejected"].isna().all()
    assert tried > 30


def test_a_models_name_stays_one_word():
    scenario, name = cell_of(MODEL), "--my model; $(touch x)"
    assert shlex.split(serve_command(name, describe_model(MODEL)[1], scenario))[2] == f"./{name}"
