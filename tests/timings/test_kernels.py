"""The catalog's kernels against the package's own rows, read here without the code under test."""

import numpy as np
import pandas as pd
import pytest

from inferlab.architecture.gpus import GPUS
from inferlab.architecture.link import Link
from inferlab.architecture.operators import AllReduce
from inferlab.serving.work import work_of
from inferlab.step import Chunk, Step
from inferlab.timings.catalog.attention import Heads
from inferlab.timings.catalog.collectives import all_reduce_ms
from inferlab.timings.catalog.experts import ExpertLayer, experts_ms
from inferlab.timings.catalog.layers import AttentionLayers
from inferlab.timings.catalog.products import TOKENS, product_ms

H200 = GPUS["h200_sxm"]
pytestmark = pytest.mark.usefixtures("catalog")


def rows(catalog, table, query, gpu="h200_sxm", version="0.24.0"):
    (path,) = catalog.folder.glob(f"systems/data/{gpu}/*/vllm/{version}/{table}_perf.parquet")
    found = pd.read_parquet(path).query(query)
    assert len(found) > 5
    return found


def median_error(predicted, timed):
    return np.median(np.abs(np.array(predicted) / timed["latency"].to_numpy() - 1))


def test_a_timed_product_is_its_rows_and_one_outside_the_table_is_marked(catalog):
    timed = rows(catalog, "gemm", "gemm_dtype == 'fp8' and n == 10240 and k == 8192")
    found = product_ms(H200, 8192, 10240, "fp8", 8)
    assert np.interp(timed["m"], TOKENS, found.ms) == pytest.approx(timed["latency"]) and not found.estimate
    assert not product_ms(H200, 8000, 9000, "fp8", 8).estimate
    assert "nearest shape" in product_ms(H200, 8192, 200_000, "bf16", 16).estimate


def test_fp8_with_block_scales_takes_its_own_rows_where_the_launch_does_not_hide_them(catalog):
    timed = rows(catalog, "gemm", "gemm_dtype == 'fp8_block' and n == 10240 and k == 8192", "l40s")
    plain, blocks = (product_ms(GPUS["l40s"], 8192, 10240, name, 8).ms for name in ("fp8", "fp8_block"))
    long = timed[timed["m"] >= 2048]
    assert np.interp(long["m"], TOKENS, blocks) == pytest.approx(long["latency"])
    assert np.median((blocks / plain)[TOKENS >= 2048]) > 1.25
    assert plain[0] <= blocks[0] < timed["latency"].min()


def test_four_bit_weights_speed_up_a_decode_and_not_a_prefill():
    wide, narrow = (product_ms(H200, 8192, 16384, *each) for each in (("bf16", 16), ("int4", 4.16)))
    assert narrow.ms[0] < 0.45 * wide.ms[0] and narrow.ms[-1] == pytest.approx(wide.ms[-1], rel=0.05)
    assert "not timed" in narrow.estimate


@pytest.mark.parametrize(("window", "head_dim", "tolerance"), [(0, 128, 0.05), (128, 64, 0.25)])
def test_attention_agrees_with_the_tables_batches_and_windows(catalog, window, head_dim, tolerance):
    """A prefill under a window is not read from its rows, but from the pairs that the window leaves."""
    query = (
        f"num_heads == 32 and num_key_value_heads == 4 and head_dim == {head_dim} and window_size == {window}"
    )
    query += " and kv_cache_dtype == 'bfloat16'"
    layer = AttentionLayers(H200, Heads(32, 4, 2 * head_dim, 16, False), 1, window or None)
    timed = rows(catalog, "generation_attention", f"{query} and step >= 127")
    decodes = [layer.ms(work_of(Step(decodes=[each.step] * each.batch_size))) for each in timed.itertuples()]
    assert median_error(decodes, timed) < tolerance
    timed = rows(catalog, "context_attention", f"{query} and isl >= 128 and isl * batch_size <= 16384")
    prefills = [
        layer.ms(work_of(Step([Chunk(each.isl, 0)] * each.batch_size))) for each in timed.itertuples()
    ]
    assert median_error(prefills, timed) < 2 * tolerance


def test_timed_experts_are_their_rows_and_a_missing_shape_lies_between_its_neighbours(catalog):
    query = "moe_dtype == 'bfloat16' and hidden_size == 4096 and inter_size == 1536 and moe_tp_size == 2"
    timed = rows(catalog, "moe", f"{query} and moe_ep_size == 1 and distribution == 'power_law_1.01'")
    layer = ExpertLayer("bf16", 4096, 1536, 8, 128, 2, 1)
    assert median_error(np.interp(timed["num_tokens"], TOKENS, experts_ms(H200, layer).ms), timed) < 0.01
    narrow, missing, wide = (experts_ms(H200, layer._replace(slices=slices)) for slices in (4, 3, 2))
    assert missing.estimate and narrow.ms.sum() < missing.ms.sum() < wide.ms.sum()


def test_fp8_experts_with_dynamic_scales_take_what_an_older_table_gives_for_their_kernel(catalog):
    """vLLM 0.19 was timed in Triton's kernel. The pricer does not read that table."""
    query = "moe_dtype == 'fp8' and distribution == 'power_law_1.01' and hidden_size == 2048 and inter_size == 768"
    timed = rows(
        catalog,
        "moe",
        f"{query} and moe_tp_size == moe_ep_size == 1 and num_tokens <= 8192",
        version="0.19.0",
    )
    layer = ExpertLayer("fp8", 2048, 768, 8, 128, 1, 1)
    dynamic, static = (
        np.interp(timed["num_tokens"], TOKENS, experts_ms(H200, layer, each).ms) for each in (False, True)
    )
    assert median_error(dynamic, timed) < 0.2 and median_error(static, timed) > 1


def test_a_stated_link_overrides_the_timed_all_reduce(catalog):
    timed = rows(
        catalog,
        "custom_allreduce",
        "num_gpus == 4 and backend == 'vllm_graph' and 8192 <= message_size < 2e6",
    )
    own = all_reduce_ms(H200, AllReduce(8192, 4), None)
    assert np.interp(timed["message_size"] / 8192, TOKENS, own.ms) == pytest.approx(timed["latency"])
    stated = all_reduce_ms(H200, AllReduce(8192, 4), Link(bandwidth_gb_per_s=10, latency_us=20))
    assert stated.ms[0] == pytest.approx(6 * (0.02 + 4096 / 1e7)) and "10 GB/s" in stated.estimate
