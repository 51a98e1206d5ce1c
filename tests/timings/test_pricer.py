"""Whole steps of real models, whose configs come with the catalog."""

import pytest

from inferlab.architecture.described import describe_model
from inferlab.architecture.gpus import GPUS, GpuFigures
from inferlab.architecture.link import Link
from inferlab.architecture.memory import Precisions
from inferlab.architecture.parallelism import Parallelism
from inferlab.errors import InputError
from inferlab.planning import estimate
from inferlab.step import Chunk, Step
from inferlab.studies.replay.settings import WhatIf
from inferlab.timings.catalog import files
from inferlab.timings.catalog.errors import ENGINE_RATIOS
from inferlab.timings.catalog.timings import CatalogTimings
from inferlab.timings.checks import broken_promises
from inferlab.timings.slower import Slower
from scenarios import scenario_of

QWEN, MOE = "Qwen/Qwen3-32B", "Qwen/Qwen3-30B-A3B"
H100_PEAKS = {"device_memory_gib": 80, "peak_bandwidth_gb_per_s": 3350, "peak_tflop_per_s": 989}
DECODES, PREFILL = Step(decodes=[4000] * 32), Step(prefills=[Chunk(4096, 0)])
pytestmark = pytest.mark.usefixtures("catalog")


def pricer(model, gpu="h100_sxm", parallelism=(1,), **precisions):
    shape, sizing = describe_model(model)
    device = GPUS.get(gpu) or GpuFigures(**H100_PEAKS).gpu_named(gpu)
    return CatalogTimings(gpu, shape, Precisions(**precisions).applied_to(sizing), device).pricer(
        Parallelism(*parallelism)
    )


@pytest.mark.parametrize(
    ("model", "gpu", "parallelism"),
    [
        *((MOE, gpu, (2, 1, 2)) for gpu in (*GPUS, "described")),
        ("openai/gpt-oss-20b", "h200_sxm", (1, 4, 4)),
        ("deepseek-ai/DeepSeek-V3", "gb200", (16,)),
        ("Qwen/Qwen3.5-35B-A3B", "h200_sxm", (2,)),
    ],
)
@pytest.mark.slow
def test_every_gpu_and_kind_of_layer_keeps_the_pricers_promises(model, gpu, parallelism):
    assert broken_promises(found := pricer(model, gpu, parallelism)) == []
    assert broken_promises(Slower(found, 1.2), steps=10) == []


def test_a_lone_decode_takes_a_little_longer_than_reading_the_weights():
    reading_ms = 2 * 32e9 / 3350e6
    assert reading_ms < pricer(QWEN).price(Step(decodes=[10])).ms < 1.4 * reading_ms


def test_nvfp4_without_fp4_cores_is_a_marked_estimate_that_saves_no_arithmetic():
    wide, narrow = pricer(QWEN), pricer(QWEN, weights="nvfp4")
    assert narrow.price(PREFILL).ms == pytest.approx(wide.price(PREFILL).ms, rel=0.05)
    assert narrow.price(DECODES).ms < 0.7 * wide.price(DECODES).ms
    assert any("weight-only" in each for each in narrow.verdict.estimated)


def test_lower_precisions_are_faster():
    wide = pricer(QWEN)
    assert pricer(QWEN, weights="fp8").price(PREFILL).ms < 0.8 * wide.price(PREFILL).ms
    assert pricer(QWEN, kv_cache="fp8").price(DECODES).ms < 0.92 * wide.price(DECODES).ms


def test_the_precisions_of_a_what_if_reach_the_prices_and_the_memory_of_its_cells_and_its_search():
    timings = CatalogTimings("h100", *describe_model(QWEN), GPUS["h100_sxm"])
    what_if = WhatIf(timings="h100", weights="fp8", kv_cache="fp8")
    usual = scenario_of(timings, **WhatIf(timings="h100").cells("a")["a-as-it-is"].deployment())
    for deployment in (what_if.cells("a")["a-as-it-is"], *what_if.search().deployments()):
        scenario = scenario_of(timings, **deployment.stated())
        assert scenario.pricer.price(DECODES) == pricer(QWEN, weights="fp8", kv_cache="fp8").price(DECODES)
        assert scenario.cache.blocks > 4 * usual.cache.blocks


@pytest.mark.parametrize("gpu", [name for name, gpu in GPUS.items() if gpu.fp8_tflop_per_s])
def test_fp8_experts_decode_faster_than_bf16_on_every_gpu(gpu):
    narrow = pricer(MOE, gpu, weights="fp8").price(DECODES)
    assert narrow.ms < pricer(MOE, gpu).price(DECODES).ms
    assert any("dynamic scales" in each for each in narrow.estimated) == (gpu in ("h100_sxm", "h200_sxm"))
    assert pricer(MOE, gpu, weights="fp8_block").price(DECODES).ms < pricer(MOE, gpu).price(DECODES).ms


def test_ranks_are_padded_to_the_largest_within_a_graph_and_not_beyond():
    shared, few = pricer(MOE, parallelism=(1, 2, 2)), Step(decodes=[4000])
    assert shared.cost_together([DECODES, few]) == shared.cost_together([DECODES, DECODES])
    long = Step(prefills=[Chunk(4000, 0)])
    assert shared.cost_together([long, few]) < shared.cost_together([long, long])


def test_ranks_that_share_experts_pay_for_each_others_tokens_but_not_their_attention():
    shared = pricer(MOE, parallelism=(1, 2, 2))
    alone_ms, together_ms = shared.cost(DECODES)[0], shared.cost_together([DECODES, DECODES])[0]
    assert shared.cost_together([DECODES]) == shared.cost(DECODES)
    assert alone_ms < together_ms < shared.cost(Step(decodes=[4000] * 64))[0]


@pytest.mark.parametrize("step", [DECODES, PREFILL])
def test_a_described_gpu_is_marked_and_its_wider_interval_holds_the_timed_one(step):
    timed, described = pricer(QWEN).price(step), pricer(QWEN, "described")
    rough = described.price(step)
    assert (
        rough.low_ms < timed.ms < rough.high_ms and rough.high_ms / rough.ms > 1.1 * timed.high_ms / timed.ms
    )
    assert "rougher estimate" in described.verdict.doubts[0]


def test_the_interval_of_all_reduces_over_pcie_reaches_a_box_with_a_plain_link():
    timings = CatalogTimings("pro", *describe_model(QWEN), GPUS["rtx_pro_6000_server"])
    timed, plain = (timings.pricer(Parallelism(2), link).price(PREFILL) for link in (None, Link()))
    assert timed.ms * ENGINE_RATIOS["vllm"].tpot < plain.ms < timed.high_ms
    assert timed.low_ms == pytest.approx(timed.ms / ENGINE_RATIOS["vllm"].tpot, rel=0.01)
    linked = pricer(QWEN, parallelism=(2,)).price(PREFILL)
    assert linked.high_ms == pytest.approx(linked.ms * ENGINE_RATIOS["vllm"].tpot, rel=0.01)


def test_one_user_waits_for_the_front_end_and_one_prefill():
    found = estimate(QWEN, "NVIDIA H100 80GB HBM3", prompt_tokens=4096, output_tokens=(2, 2), requests=1)
    assert 0 < found.ttft_s - pricer(QWEN).price(PREFILL).ms / 1e3 < 0.1
    assert found.tpot_s == pytest.approx(pricer(QWEN).price(Step(decodes=[4096])).ms / 1e3)
    assert (
        found.ttft_low_s < found.ttft_s < found.ttft_high_s
        and found.tpot_low_s < found.tpot_s < found.tpot_high_s
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gpu": "h101"}, "not known.*h100_sxm, .*h200_sxm"),
        ({"gpu": "a100_sxm", "kv_cache": "fp8"}, "lacks fp8 for the KV cache"),
        ({"weights": "fp32"}, "no kernel timings in fp32. Use bf16"),
        ({"kv_cache": "fp32"}, "no kernel timings in fp32. Use bf16"),
        ({"tensor_parallel": 6}, "does not divide 64 query heads.*nearest that does is 4"),
        ({"expert_parallel": 2, "tensor_parallel": 2}, "has none"),
        ({"gpu": "l40s"}, "does not fit.*raise tensor_parallel"),
        ({"peak_tflop_per_s": 10}, "peaks cannot be stated"),
        ({"concurrency": 0}, "concurrency"),
    ],
)
def test_bad_input_is_told_the_nearest_thing_that_works(options, message):
    with pytest.raises(InputError, match=message):
        estimate(QWEN, **{"gpu": "h100_sxm", "prompt_tokens": 9, "output_tokens": 9} | options)


def test_without_the_package_a_listed_gpu_says_what_is_missing_and_a_described_one_works(monkeypatch):
    monkeypatch.setattr(files, "installed_catalog", lambda: None)
    with pytest.raises(InputError, match="pip install aiconfigurator-core"):
        estimate(QWEN, "h100_sxm", prompt_tokens=9, output_tokens=9, device_memory_gib=79)
    assert estimate(QWEN, "mine", prompt_tokens=9, output_tokens=9, **H100_PEAKS).tpot_s > 0
