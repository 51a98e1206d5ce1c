import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

import inferlab
from benchmarks import memory as against_logs
from inferlab.architecture.described import describe_model
from inferlab.architecture.gpus import GPUS
from inferlab.architecture.memory import GIB, Memory
from inferlab.architecture.parallelism import Parallelism
from inferlab.cli import app
from inferlab.errors import InputError
from inferlab.serving.engines import INFERLAB, VLLM
from inferlab.serving.launch import Drafting, Launch

pytestmark = pytest.mark.usefixtures("catalog")
LLAMA, LLAMA_70B = "meta-llama/Meta-Llama-3.1-8B", "nvidia/Llama-3.1-70B-Instruct-FP8"
MOE, GPT_OSS, DEEPSEEK = "Qwen/Qwen3-30B-A3B", "openai/gpt-oss-120b", "deepseek-ai/DeepSeek-V3"
TRACE = pd.DataFrame({"arrival_s": [0, 1], "prompt_tokens": 10, "output_tokens": 2})
QWEN_14B = {"model_type": "qwen3", "hidden_size": 5120, "intermediate_size": 17408, "num_hidden_layers": 40}
QWEN_14B |= {"num_attention_heads": 40, "num_key_value_heads": 8, "head_dim": 128, "vocab_size": 151936}
GEMMA_27B = {"model_type": "gemma3_text", "hidden_size": 5376, "intermediate_size": 21504, "head_dim": 128}
GEMMA_27B |= {"num_hidden_layers": 62, "num_attention_heads": 32, "num_key_value_heads": 16}
GEMMA_27B |= {"sliding_window": 1024}


def launch(model=LLAMA, gpu="h100_sxm", way=(1,), sequences=1024, tokens=8192, **memory):
    device = GPUS[gpu]
    return Launch(
        Memory(**memory),
        *describe_model(model),
        Parallelism(*way),
        device,
        device.memory_gib,
        sequences,
        tokens,
    )


def gib(started, term, version=(0, 24)):
    return VLLM.at(version).budget(started).other_bytes[term] / GIB


def flags_of(keys):
    return [word for key, value in keys.items() for word in (f"--{key.replace('_', '-')}", str(value))]


def sized(*arguments):
    return json.loads(CliRunner().invoke(app, ["size", *arguments, "--json"], catch_exceptions=False).stdout)


@pytest.mark.parametrize(("version", "logged_gib"), [((0, 16), 5.64), ((0, 17), 2.23)])
def test_the_sampler_takes_less_once_it_no_longer_sorts(tmp_path, version, logged_gib):
    (tmp_path / "config.json").write_text(json.dumps(QWEN_14B))
    assert gib(launch(tmp_path), "activation", version) == pytest.approx(logged_gib, abs=0.05)


@pytest.mark.parametrize(("tp", "non_torch_gib"), [(1, 0.25), (2, 2.1), (4, 2.1)])
@pytest.mark.parametrize(
    ("model", "parameters", "vocabulary", "token_bytes"),
    [(LLAMA, 8.03e9, 128256, 32 * 8 * 128 * 4), ("Qwen/Qwen3-32B", 32.76e9, 151936, 64 * 8 * 128 * 4)],
)
def test_the_cache_is_what_is_left_of_the_terms_that_vllm_logs(
    model, parameters, vocabulary, token_bytes, tp, non_torch_gib
):
    """With its default limits on an H100, it logs about 15 bytes of activations for each of 1,024 rows of logits."""
    left_gib = 0.9 * 79.19 - non_torch_gib - (2 * parameters / tp + 15 * 1024 * vocabulary) / GIB
    run = inferlab.replay(model=model, gpu="H100", trace=TRACE, engine_version="0.19", tensor_parallel=tp)
    assert run.kv_tokens * token_bytes / tp / GIB == pytest.approx(left_gib, abs=0.2)


@pytest.mark.slow
@pytest.mark.skipif("INFERLAB_DATA" not in os.environ, reason="INFERLAB_DATA names no folder of measurements")
def test_the_cache_is_within_a_gib_below_and_half_a_gib_above_every_start_up_log():
    assert against_logs.main(Path(os.environ["INFERLAB_DATA"])) == 0


def test_a_large_token_budget_makes_the_forward_pass_the_peak():
    mlp_gib = 65536 * 3 * 14336 * 2 / GIB
    assert mlp_gib < gib(launch(tokens=65536), "activation") < 1.5 * mlp_gib


def test_the_compilers_copy_of_the_embedding_is_the_least_that_activations_take():
    assert gib(launch(sequences=1, tokens=16), "activation") == pytest.approx(
        128256 * 4096 * 2 / GIB, abs=0.05
    )


def test_the_experts_buffers_hold_the_tokens_of_all_ranks_and_older_versions_chunk_them():
    buffers_gib = 8192 * 8 * 2 * 2048 * 2 / GIB
    one, eight = launch(MOE), launch(MOE, way=(1, 8, 8))
    for version, more in (((0, 24), 7), ((0, 17), 3)):
        added = gib(eight, "activation", version) - gib(one, "activation", version)
        assert added == pytest.approx(more * buffers_gib)


def test_latent_attention_is_profiled_with_a_chunk_of_expanded_keys_and_values():
    started = launch(DEEPSEEK, "b200_sxm", (1, 8, 8), sequences=16, tokens=64)
    assert gib(started, "activation") == pytest.approx(65536 * 128 * (128 + 128) * 2 / GIB, abs=0.2)


def test_only_ranks_that_talk_to_each_other_hold_buffers_for_it():
    alone = gib(launch(), "non_torch")
    assert gib(launch(way=(1, 2)), "non_torch") == alone < gib(launch(), "non_torch", (0, 8))
    assert gib(launch(way=(2,)), "non_torch") == gib(launch(MOE, way=(1, 2)), "non_torch") > alone + 1


def test_one_release_counts_the_graphs_and_raises_the_default_share():
    before, after = (VLLM.at(version).budget(launch()) for version in ((0, 19), (0, 20)))
    assert (before.utilization, before.other_bytes["cuda_graph"], after.utilization) == (0.9, 0, 0.92)
    assert 0.5 < gib(launch(), "cuda_graph") < 1.9


def test_graphs_end_with_the_batch_and_its_drafts():
    few = launch(sequences=16)
    drafting = few._replace(drafting=Drafting("ngram", 3, None))
    assert gib(few, "cuda_graph") < gib(drafting, "cuda_graph") == gib(launch(sequences=64), "cuda_graph")
    assert gib(launch(sequences=256), "cuda_graph") == gib(launch(sequences=1024), "cuda_graph")


def test_mxfp4_experts_are_padded_by_the_gpus_kernel_on_each_rank():
    def added_gib(gpu, tp=1):
        started = launch(GPT_OSS, gpu, (tp,))
        return (VLLM.budget(started).weight_bytes - started.sizing.weight_bytes(started.parallelism)) / GIB

    experts_gib = 36 * 128 * 3 * 4.25 / 8 / GIB
    assert added_gib("h100_sxm") == pytest.approx(64.4 - 60.8, abs=0.3)
    assert added_gib("a100_sxm") == pytest.approx(experts_gib * (3072 * 2944 - 2880**2), abs=0.02)
    assert added_gib("b200_sxm", 8) == pytest.approx(experts_gib * (3072 * 512 - 2880 * 360), abs=0.02)


def test_every_rank_holds_ropes_table_for_a_context_of_ten_million():
    started = launch("meta-llama/Llama-4-Scout-17B-16E-Instruct", way=(4,))
    added = VLLM.budget(started).weight_bytes - started.sizing.weight_bytes(started.parallelism)
    assert added == 10 * 2**20 * 128 * 2


def test_a_stated_reserve_replaces_all_three_terms_and_the_own_engine_keeps_a_flat_one():
    stated = VLLM.budget(launch(reserved_gib=3, memory_utilization=0.5))
    assert stated.cache_bytes() == pytest.approx((79.19 / 2 - 3) * GIB - stated.weight_bytes)
    assert INFERLAB.cache_bytes(launch()) == pytest.approx((79.19 * 0.9 - 1) * GIB - 2 * 8_030_261_248)


def test_raising_a_limit_never_leaves_more_cache():
    draws = random.Random(0)
    for _ in range(100):
        engine, way = VLLM.at((0, draws.randint(8, 30))), draws.choice([(1,), (4,), (1, 2), (2, 2)])
        model, gpu = draws.choice([LLAMA, MOE, GPT_OSS, DEEPSEEK]), draws.choice(list(GPUS))
        sequences, tokens = (sorted(draws.sample(range(1, 2**power), 2)) for power in (11, 16))
        small, large = (launch(model, gpu, way, *limits) for limits in zip(sequences, tokens, strict=True))
        room = engine.budget(small).usable_bytes() - small.sizing.weight_bytes(small.parallelism)
        assert engine.cache_bytes(large) <= engine.cache_bytes(small) < room


def test_a_plan_does_not_order_one_h100_for_llama_70b_in_fp8():
    def planned(**keys):
        limits = {"max_num_seqs": 64, "max_num_batched_tokens": 1024}
        traffic = {"prompt_tokens": 100, "output_tokens": 4, "rate_per_s": 0.1}
        return inferlab.plan(model=LLAMA_70B, gpus={"h100_sxm": {}}, **limits, **traffic, **keys)

    assert set(planned(tensor_parallel=[1, 2])["tensor_parallel"]) == {2}
    alone = planned(tensor_parallel=1)
    assert alone.empty and "too few to rely on. It would fit at TP 2" in str(alone.attrs)
    assert len(planned(tensor_parallel=1, memory_utilization=0.95)) == 1


def test_llama_70b_in_fp8_has_next_to_no_cache_on_one_h100_or_does_not_start():
    assert inferlab.replay(model=LLAMA_70B, gpu="h100_sxm", trace=TRACE).kv_tokens < 8192
    with pytest.raises(InputError, match=r"the weights take 67\.7 GiB.*no room for the KV cache"):
        inferlab.replay(
            model=LLAMA_70B, gpu="h100_sxm", trace=TRACE, engine_version="0.11", max_num_seqs=1024
        )


@pytest.mark.parametrize(
    ("model", "keys"),
    [
        (LLAMA, {}),
        (LLAMA, {"engine_version": "0.11", "tensor_parallel": 2, "kv_cache": "fp8", "max_num_seqs": 1024}),
        ("Qwen/Qwen3.5-27B", {}),
        (GPT_OSS, {"data_parallel": 2, "memory_utilization": 0.8, "max_num_batched_tokens": 2048}),
    ],
)
def test_the_breakdown_adds_up_to_the_cache_of_a_replay(model, keys):
    sizes = sized(model, "--gpu", "h100_sxm", *flags_of(keys))
    terms = ("loaded_weight", "activation", "non_torch", "cuda_graph", "free_cache")
    assert sum(sizes[f"rank_{term}_bytes"] for term in terms) == pytest.approx(
        sizes["rank_usable_bytes"], abs=5
    )
    assert sizes["kv_tokens"] == inferlab.replay(model=model, gpu="h100_sxm", trace=TRACE, **keys).kv_tokens


@pytest.mark.parametrize(
    ("keys", "layers", "window_layers"), [({}, 70, 60), ({"engine_version": "0.9"}, 62, 0)]
)
def test_gemma_3_pays_for_the_layers_that_pad_its_last_group(tmp_path, keys, layers, window_layers):
    """Its 52 layers with a window form six groups as large as that of its 10 others."""
    (tmp_path / "config.json").write_text(json.dumps(GEMMA_27B))
    sizes = sized(str(tmp_path), "--gpu", "h100_sxm", "--context", "8192", *flags_of(keys))
    layer_tokens = sizes["rank_free_cache_bytes"] / (16 * 128 * 2 * 2)
    assert sizes["kv_tokens"] == 16 * (layer_tokens // (16 * layers))
    assert sizes["requests_that_fit"] == layer_tokens // (
        1024 * window_layers + 8192 * (layers - window_layers)
    )
    run = inferlab.replay(model=str(tmp_path), gpu="h100_sxm", trace=TRACE, max_model_len=8192, **keys)
    assert run.kv_tokens == sizes["kv_tokens"]


def test_a_model_that_does_not_fit_is_sized_with_no_cache():
    sizes = sized(LLAMA_70B, "--gpu", "l4")
    assert (sizes["rank_free_cache_bytes"], sizes["kv_tokens"], sizes["requests_that_fit"]) == (0, 0, 0)


def test_the_breakdown_of_a_known_model_imports_neither_torch_nor_transformers():
    describe_model(LLAMA)
    program = [sys.executable, "-X", "importtime", "-c", "from inferlab.cli import main; main()"]
    done = subprocess.run(
        [*program, "size", LLAMA, "--gpu", "L4"], capture_output=True, text=True, check=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "rank_activation" in done.stdout and imported.isdisjoint({"torch", "transformers"})
