import pandas as pd
import pytest

from inferlab.architecture.gpus import GPUS
from inferlab.architecture.shape import ModelShape
from inferlab.formats.timing_tables import operator_row, step_row
from inferlab.records.tables import as_frame
from inferlab.step import Chunk, Step
from inferlab.studies.profile.against_catalog import (
    Ceilings,
    compare_shapes,
    judge_card,
    listed,
    summarize_parts,
)
from inferlab.studies.profile.tables import CATALOG_SHAPES
from inferlab.timings.catalog.files import kernel_table

H100 = GPUS["h100_sxm"]
LLAMA_8B = ModelShape("llama", 32, 4096, 32, 8, 128, 128256, 0, None, 14336)
HEALTHY = Ceilings(3000, 700_000)


def nvidias_own(factor):
    """Rows of the catalog's files, as if they had been profiled here and taken that many times as long."""
    heads = "num_heads == 32 and num_key_value_heads == 8 and head_dim == 128 and window_size == 0"
    same = f"{heads} and kv_cache_dtype == 'bfloat16'"
    decodes = kernel_table(H100, "generation_attention").query(f"{same} and step >= 63 and batch_size <= 256")
    prompts = kernel_table(H100, "context_attention").query(f"{same} and batch_size == 1 and isl >= 16")
    timed = [(Step(decodes=[row.step] * row.batch_size), row.latency) for row in decodes.itertuples()]
    timed += [(Step(prefills=[Chunk(row.isl, 0)]), row.latency) for row in prompts.itertuples()]
    attention = pd.DataFrame([step_row(step, 1) | {"median_ms": factor * ms} for step, ms in timed])
    gemm = kernel_table(H100, "gemm").query("gemm_dtype == 'bfloat16' and n == 6144 and k == 4096")
    products = [
        operator_row(1, "qkv", "layer", "tokens", row.m) | {"median_ms": factor * row.latency}
        for row in gemm.itertuples()
    ]
    attention = attention.assign(q_heads=32, kv_heads=8, head_dim=128, precision="bfloat16")
    return attention, pd.DataFrame(products).assign(precision="bfloat16")


@pytest.mark.parametrize("factor", [1, 2])
def test_the_ratio_is_ours_over_the_catalogs_for_the_same_shapes(catalog, factor):
    shapes = as_frame(compare_shapes(*nvidias_own(factor), LLAMA_8B, H100, HEALTHY), CATALOG_SHAPES)
    parts = pd.DataFrame(summarize_parts(shapes, None)).set_index("part")
    assert parts["catalog_ratio"].to_dict() == pytest.approx(
        dict.fromkeys(["decode attention", "prefill attention", "GEMMs"], factor), rel=0.05
    )
    assert (parts["is_close"] == (factor == 1)).all()
    product = shapes.query("operator == 'qkv' and tokens == 1").iloc[0]
    assert product["floor_ms"] == pytest.approx(6144 * 4096 * 2 / 3e9, rel=1e-3)


def test_what_cannot_be_compared_says_why(catalog):
    assert listed("NVIDIA H100 80GB HBM3", "bfloat16") == (H100, None)
    assert "float32" in listed("NVIDIA H100 80GB HBM3", "float32")[1]
    gpu, reason = listed("NVIDIA H100 PCIe", "bfloat16")
    shapes = as_frame(compare_shapes(*nvidias_own(1), LLAMA_8B, gpu, HEALTHY), CATALOG_SHAPES)
    assert all(
        "H100 PCIe" in part["reason"] and part["of_ceiling_pct"] > 0
        for part in summarize_parts(shapes, reason)
    )


def test_a_throttled_card_is_called_slow():
    assert [judge_card(H100, each)[0]["is_slow"] for each in (HEALTHY, Ceilings(3000, 300_000))] == [
        False,
        True,
    ]
