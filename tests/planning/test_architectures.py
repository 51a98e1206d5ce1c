"""Routers, pools and engines in cells and plans, and what a plan says that each would save."""

import json
import shlex
import subprocess
from itertools import product

import numpy as np
import pandas as pd
import pytest
import yaml

import inferlab
from inferlab.errors import InputError
from inferlab.scenario.deployment import Deployment, Deployments
from inferlab.search.evaluate import is_sustained
from inferlab.search.split_size import smallest_fleet
from plans import MODEL, ONE_WAY, best, cell_of, hardware_of, planned, replayed

MOE, DEEPSEEK = "Qwen/Qwen3-30B-A3B", "deepseek-ai/DeepSeek-V3"
LONG_PROMPTS = {"prompt_tokens": 6000, "output_tokens": 40, "rate_per_s": 15}
SMOOTH = {"ttft_s": 3, "tpot_s": {"p99": 0.02}}
CHATS = {"prompt_tokens": 600, "output_tokens": 20, "sessions": {"turns": 12, "think_s": 2}, "rate_per_s": 60}


def commands_of(model, gpu="h100_sxm", **keys):
    hardware = hardware_of(model, gpu, **ONE_WAY | keys)
    return hardware.commands_of(hardware.candidates[0])


def test_a_prefill_pool_takes_from_the_decode_pool_what_it_leaves_out():
    keys = {"tensor_parallel": 2, "data_parallel": 2, "max_num_seqs": 9, "kv_blocks": 500, "replicas": 3}
    alike, other = (Deployment(prefill=each, **keys) for each in ({"replicas": 2}, {"tensor_parallel": 4}))
    assert alike.prefill_pool() == Deployment(**keys | {"replicas": 2}) and alike.gpu_count() == 20
    assert (
        other.prefill_pool() == Deployment(tensor_parallel=4, max_num_seqs=9, replicas=1)
        and other.gpu_count() == 16
    )


def test_lists_in_a_pool_and_of_pools_are_sweeps():
    within = Deployments(
        prefill={"replicas": [2, 1], "tensor_parallel": [1, 2]}, engine=["SGLang", "TensorRT-LLM"]
    )
    found = {
        (each.engine, each.prefill.replicas, each.prefill.tensor_parallel) for each in within.deployments()
    }
    assert found == set(product(("sglang", "trtllm"), (1, 2), (1, 2)))
    either = Deployments.model_validate(Deployments(prefill=[None, {}]).stated())
    assert [each.gpu_count() for each in either.deployments()] == [1, 2]


def test_each_pool_runs_on_its_own_gpu_and_the_transfer_takes_the_slower_network():
    def alone(**keys):
        one = {"synthetic": {"requests": 1, "prompt_tokens": 8000, "spread": 0}}
        return inferlab.replay(model=MODEL, gpu="h100_sxm", **one, **keys).requests.iloc[0]

    same, other = alone(prefill={}), alone(prefill={"gpu": "A100"})
    assert other["tpot_s"] == pytest.approx(same["tpot_s"]) and other["ttft_s"] > 1.8 * same["ttft_s"]
    gigabytes = 8000 * 36 * 8 * 128 * 2 * 2 / 1e9
    for pool, usual_gb_per_s, usual in (({}, 50, same), ({"gpu": "A100"}, 25, other)):
        slow = alone(prefill=pool, kv_link={"bandwidth_gb_per_s": 2, "latency_us": 10})
        assert slow["ttft_s"] - usual["ttft_s"] == pytest.approx(gigabytes * (1 / 2 - 1 / usual_gb_per_s))


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (
            {"engine": "trtllm", "model": MOE, "tensor_parallel": 2, "data_parallel": 2},
            "one GPU for each rank",
        ),
        ({"engine": "trtllm", "data_parallel": 2}, "use replicas"),
        ({"kv_offload": 200}, "kv_offload: expected a mapping"),
        ({"engine": "trtllm", "gpu": "mi300x"}, "only on NVIDIA's"),
        ({"engine": "sglang", "routing": "vllm_balancer"}, "part of vLLM"),
        ({"engine": "sglang", "kv_offload": {"size_gib": 8}}, "raise size_gib to"),
        ({"engine": "sglang", "chunked_prefill": False}, "choose trtllm"),
        ({"engine": "inferlab", "prefill": {}}, "neither prefill and decode pools"),
        ({"engine_version": "0.8", "prefill": {}}, "separate pools only from 0.9"),
        ({"engine_version": "0.10", "kv_offload": {"size_gib": 80}}, "only from 0.12"),
        ({"kv_offload": {"size_gib": 80}, "prefix_caching": False}, "needs prefix_caching"),
        ({"model": "Qwen/Qwen3-32B", "prefill": {"gpu": "l4"}}, "in its prefill pool, the weights take"),
    ],
)
def test_what_an_engine_cannot_run_is_refused_with_the_reason(keys, words):
    with pytest.raises(InputError, match=words):
        inferlab.replay(**{"model": MODEL, "gpu": "h100_sxm"} | keys)


def short_prompts(count, rate_per_s):
    outputs = np.resize(np.random.default_rng(0).choice([400, 30, 1], 300), count)
    return pd.DataFrame(
        {"arrival_s": np.arange(count) / rate_per_s, "prompt_tokens": 20, "output_tokens": outputs}
    )


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_pools_saturate_where_a_backlog_begins_though_the_cache_holds_far_more_prompts_than_seats(engine):
    keys = {"model": MODEL, "gpu": "h100_sxm", "engine": engine, "prefill": {"replicas": 8}, "replicas": 2}
    rate_per_s = inferlab.replay(trace=short_prompts(300, 500), **keys).saturation_per_s
    below, above = (
        inferlab.replay(trace=short_prompts(30_000, share * rate_per_s), **keys) for share in (0.8, 1.25)
    )
    assert below.requests["ttft_s"].max() < 1 < above.requests["ttft_s"].max()
    assert not above.sustained


def test_requests_that_all_start_in_one_step_have_a_saturation():
    trace = short_prompts(3, 100).assign(output_tokens=[400, 30, 1])
    run = inferlab.replay(model=MODEL, gpu="h100_sxm", trace=trace, engine="sglang", prefill={}, replicas=2)
    assert run.saturation_per_s > 100 and run.sustained


def test_answers_beyond_max_tokens_are_named():
    run = inferlab.replay(
        model=MODEL, gpu="h100_sxm", trace=short_prompts(9, 1), engine="trtllm", max_tokens=50
    )
    assert any("longer than max_tokens" in note for note in run.notes)


def test_each_engine_divides_memory_by_its_own_rule():
    """SGLang's share is of all memory, and TensorRT-LLM's of what is free."""

    def cache_gib(engine, share):
        return cell_of(MODEL, engine=engine, memory_utilization=share).start.cache_bytes / 2**30

    assert cache_gib("sglang", 0.9) - cache_gib("sglang", 0.4) == pytest.approx(0.5 * 79.19, rel=0.02)
    assert cache_gib("trtllm", 0.9) == pytest.approx(2.25 * cache_gib("trtllm", 0.4), rel=0.001)
    reserve_mib = 512 + 1.5 * 8192 + 2 * 256 + 128 + 8 * 58
    start = cell_of(MODEL, engine="sglang")
    assert start.engine.utilization(start.start.launch) == round(1 - reserve_mib / 1024 / 79.19, 3)


def test_data_parallel_attention_is_spelled_as_each_engine_counts_it(tmp_path):
    keys = {"data_parallel": 8, "expert_parallel": 8, "kv_cache": "fp8", "max_num_batched_tokens": 1024}
    sglang = commands_of(DEEPSEEK, "b200_sxm", engine="sglang", **keys).command
    assert "--tp-size 8 --dp-size 8 --enable-dp-attention --ep-size 8 --kv-cache-dtype fp8_e4m3" in sglang
    assert "--max-running-requests 2048 --chunked-prefill-size 8192" in sglang
    writing, serving = commands_of(DEEPSEEK, "b200_sxm", engine="trtllm", **keys).command.split(" && ")
    subprocess.run(writing, shell=True, cwd=tmp_path, check=True)
    options = yaml.safe_load((tmp_path / shlex.split(serving)[-1]).read_text())
    assert "--tp_size 8 --ep_size 8 --max_batch_size 256 --max_num_tokens 1024" in serving
    assert options["enable_attention_dp"] and options["enable_chunked_prefill"]
    assert options["kv_cache_config"] == {"dtype": "fp8", "free_gpu_memory_fraction": 0.9}


@pytest.mark.parametrize(
    ("engine", "role", "proxy"),
    [
        ("vllm", "NixlConnector", "--vllm-pd-disaggregation"),
        ("sglang", "--disaggregation-mode", "--pd-disaggregation"),
        ("trtllm", "cache_transceiver_config", "disaggregated"),
    ],
)
def test_two_pools_have_three_commands(engine, role, proxy):
    found = commands_of(MODEL, engine=engine, prefill={"replicas": 1, "max_num_batched_tokens": 16384})
    assert role in found.command and role in found.prefill_command and proxy in found.router_command
    assert "16384" in found.prefill_command and "16384" not in found.command


def test_only_the_prefill_pool_offloads_and_vllm_lists_both_connectors():
    found = commands_of(MODEL, prefill={"replicas": 1}, kv_offload={"size_gib": 100})
    both = json.loads(shlex.split(found.prefill_command)[-1])["kv_connector_extra_config"]["connectors"]
    assert [each["kv_connector"] for each in both] == ["NixlConnector", "OffloadingConnector"]
    assert "ffloading" not in found.command


@pytest.mark.slow
def test_no_smaller_pair_of_pools_holds_than_the_one_that_is_found():
    (candidate,) = hardware_of(
        MODEL, **ONE_WAY | LONG_PROMPTS | {"rate_per_s": 30}, objectives=SMOOTH, prefill={}
    ).candidates
    gpus = smallest_fleet([candidate], 64).deployment.gpu_count()
    smaller = [(prefilling, total - prefilling) for total in range(2, gpus) for prefilling in range(1, total)]
    assert gpus > 4 and not any(
        is_sustained(candidate.with_prefill_replicas(p).with_replicas(d)) for p, d in smaller
    )


@pytest.mark.slow
def test_two_kinds_of_gpu_are_each_priced_and_each_pool_gets_its_spare():
    gpus = {"h100_sxm": {"price_per_gpu_hour": 2}, "l40s": {"price_per_gpu_hour": 1}}
    keys = ONE_WAY | LONG_PROMPTS | {"output_tokens": 8, "gpus": gpus, "prefill": {"gpu": "h100"}}
    keys |= {"compare": False, "confidence_pct": 50}
    plain, spared = (planned(**keys, survive=each).set_index("gpu").loc["l40s"] for each in (None, "replica"))
    assert plain["cost_per_hour"] == 2 * plain["prefill_gpus"] + plain["replicas"]
    assert (spared["prefill_replicas"], spared["replicas"]) == (
        plain["prefill_replicas"] + 1,
        plain["replicas"] + 1,
    )
    assert replayed(plain).attainment_pct == pytest.approx(plain["attainment_pct"])


def savings(options):
    return {row["change"]: row for row in options.attrs["architectures"]}


@pytest.mark.slow
def test_a_router_saves_on_chats_and_its_fleet_carries_a_fifth_more():
    options = planned(**ONE_WAY, **CHATS, gpus={"h100_sxm": {"price_per_gpu_hour": 2}})
    compared, gpus = savings(options), options["gpus"][0]
    router = compared.pop("router")
    assert (options["engine"][0], options["routing"][0]) == ("vllm", "random")
    assert (
        router["saved_gpus"] == gpus - router["gpus"] > 0
        and router["saved_per_hour"] == 2 * router["saved_gpus"]
    )
    assert router["router_command"] and replayed(router).sustained
    assert replayed(router, replicas=int(gpus) - 1, rate_per_s=1.2 * CHATS["rate_per_s"]).sustained
    assert {name: row["saved_gpus"] for name, row in compared.items()} == dict.fromkeys(
        ["pools", "sglang", "trtllm"]
    )


@pytest.mark.slow
def test_a_router_is_tried_on_smaller_replicas_where_a_few_large_ones_won_without_it():
    keys = ONE_WAY | CHATS | {"rate_per_s": 100, "tensor_parallel": [2, 4], "max_num_batched_tokens": 8192}
    options = planned(**keys, confidence_pct=50)
    router = savings(options)["router"]
    assert (options["tensor_parallel"][0], options["replicas"][0]) == (4, 2)
    assert "--tensor-parallel-size 2" in router["command"] and router["saved_gpus"] > 0
    assert replayed(router).sustained


@pytest.mark.slow
def test_pools_save_where_long_prompts_stall_a_tight_tpot():
    pools = savings(planned(**ONE_WAY, **LONG_PROMPTS, objectives=SMOOTH))["pools"]
    assert pools["saved_gpus"] > 0 and pools["prefill_command"] and replayed(pools).sustained


@pytest.mark.slow
def test_a_difference_within_the_models_error_is_no_saving():
    keys = ONE_WAY | {"prompt_tokens": 2000, "output_tokens": 20, "rate_per_s": 200, "confidence_pct": 50}
    options = planned(**keys)
    assert best(**keys, routing="cache_aware", compare=False)["gpus"] < options["gpus"][0]
    assert savings(options)["router"]["saved_gpus"] is None


def test_what_a_plan_has_searched_is_not_compared_again():
    keys = ONE_WAY | {"prompt_tokens": 200, "output_tokens": 10, "rate_per_s": 1}
    assert list(savings(planned(**keys, engine="sglang", routing="llm_d"))) == ["pools", "vllm", "trtllm"]
    assert not savings(planned(**keys, compare=False))
