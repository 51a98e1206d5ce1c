"""A GPU's timings beside NVIDIA's timings of vLLM's kernels for the same shapes, and beside its own ceilings."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from inferlab.architecture.gpus import Gpu, recognised_gpu
from inferlab.architecture.model_files import installed_catalog
from inferlab.architecture.operators import MatMul, dense_operators
from inferlab.architecture.shape import ModelShape
from inferlab.formats.timing_tables import PRODUCT_ROLES, step_of_row
from inferlab.records.tables import Row, records
from inferlab.serving.work import work_of
from inferlab.timings.catalog.attention import Heads
from inferlab.timings.catalog.curve import extended
from inferlab.timings.catalog.layers import AttentionLayers
from inferlab.timings.catalog.products import TOKENS, product_ms

VALUE_BYTES = {"bfloat16": 2, "float16": 2, "float32": 4}
# A healthy card reaches more of its stated peaks than this.
LEAST_BANDWIDTH_SHARE, LEAST_MATMUL_SHARE = 0.7, 0.5
MOST_RATIO = 1.3


class Ceilings(NamedTuple):
    """As measured on the device."""

    bandwidth_gb_per_s: float
    matmul_gflop_per_s: float

    def floor_ms(self, flops: float, read_bytes: float) -> float:
        return max(flops / self.matmul_gflop_per_s, read_bytes / self.bandwidth_gb_per_s) / 1e6


def listed(device_name: str, precision: str) -> tuple[Gpu | None, str | None]:
    """The catalog's GPU, or why there is none to compare with."""
    if (gpu := recognised_gpu(device_name)) is None or not gpu.has_timings:
        return None, f"the catalog does not list {device_name}"
    if installed_catalog() is None:
        return None, "the catalog is not installed"
    if VALUE_BYTES[precision] != 2:
        return None, f"the catalog has no measurements in {precision}"
    return gpu, None


def _attention(row: Row, gpu: Gpu | None, ceilings: Ceilings) -> Row:
    step, value_bytes = step_of_row(row), VALUE_BYTES[row["precision"]]
    heads = Heads(int(row["q_heads"]), int(row["kv_heads"]), 2 * int(row["head_dim"]), 8 * value_bytes, False)
    chunks = step.sequences()
    pairs = sum(chunk.tokens * (chunk.cached + (chunk.tokens + 1) / 2) for chunk in chunks)
    keys = sum(chunk.cached + chunk.tokens for chunk in chunks)
    compared = {
        "part": f"{row['kind']} attention",
        "tokens": step.tokens(),
        "context": row["kv_cache_size"],
        "floor_ms": ceilings.floor_ms(pairs * heads.pair_flops(), keys * heads.token_bytes()),
    }
    if gpu is None:
        return compared
    layers = AttentionLayers(gpu, heads, 1, None)
    ms = layers.ms(work := work_of(step))
    estimate = layers.prefilling.estimate if step.prefills else layers.decoding.estimate
    return compared | {"catalog_ms": None if work.is_beyond else ms, "estimated": estimate}


def _product(row: Row, shape: ModelShape, gpu: Gpu | None, ceilings: Ceilings) -> Row:
    product, tokens = dense_operators(shape, row["tp"])[PRODUCT_ROLES[row["operator"]]].operator, row["size"]
    assert isinstance(product, MatMul)
    moved_bytes = (product.weights + tokens * (product.inputs + product.outputs)) * VALUE_BYTES[
        row["precision"]
    ]
    compared = {
        "part": "GEMMs",
        "operator": row["operator"],
        "tokens": tokens,
        "floor_ms": ceilings.floor_ms(2 * tokens * product.weights, moved_bytes),
    }
    if gpu is None:
        return compared
    timed = product_ms(gpu, product.inputs, product.outputs, "bf16", 16)
    return compared | {
        "catalog_ms": float(extended([tokens], TOKENS, timed.ms)[0]),
        "estimated": timed.estimate,
    }


def compare_shapes(
    attention: pd.DataFrame, products: pd.DataFrame, shape: ModelShape, gpu: Gpu | None, ceilings: Ceilings
) -> list[Row]:
    """Only steps of the kinds that NVIDIA timed: equal decodes, and prompts with nothing cached."""
    is_decode = (attention["kind"] == "decode") & (attention["decode_kv_mean"] == attention["decode_kv_max"])
    is_prompt = (attention["kind"] == "prefill") & (attention["kv_cache_size"] == 0)
    steps = records(attention[(is_decode | is_prompt) & attention["median_ms"].notna()])
    pairs = [(row, _attention(row, gpu, ceilings)) for row in steps]
    pairs += [
        (row, _product(row, shape, gpu, ceilings)) for row in records(products.dropna(subset="median_ms"))
    ]
    return [
        compared
        | {"tp": row["tp"], "median_ms": row["median_ms"]}
        | {"catalog_ratio": row["median_ms"] / (compared.get("catalog_ms") or np.nan)}
        | {"of_ceiling_pct": 100 * compared["floor_ms"] / row["median_ms"]}
        for row, compared in pairs
    ]


def summarize_parts(shapes: pd.DataFrame, reason: str | None) -> list[Row]:
    summaries = []
    for part, rows in shapes.groupby("part", sort=False):
        ratios = rows["catalog_ratio"].dropna()
        summary = {
            "part": part,
            "shapes": len(rows),
            "of_ceiling_pct": rows["of_ceiling_pct"].median(),
            "best_of_ceiling_pct": rows["of_ceiling_pct"].max(),
            "estimated": "; ".join(rows["estimated"].dropna().unique()) or None,
            "reason": None if len(ratios) else reason or "every shape is larger than those of the catalog",
        }
        if len(ratios):
            summary["catalog_ratio"] = ratios.median()
            summary["least_catalog_ratio"], summary["most_catalog_ratio"] = ratios.min(), ratios.max()
            summary["is_close"] = 1 / MOST_RATIO <= ratios.median() <= MOST_RATIO
        summaries.append(summary)
    return summaries


def judge_card(gpu: Gpu | None, ceilings: Ceilings) -> list[Row]:
    """No row for a device whose peaks are not known."""
    if gpu is None:
        return []
    bandwidth = ceilings.bandwidth_gb_per_s / gpu.bandwidth_gb_per_s
    matmul = ceilings.matmul_gflop_per_s / 1e3 / gpu.tflop_per_s
    is_slow = bandwidth < LEAST_BANDWIDTH_SHARE or matmul < LEAST_MATMUL_SHARE
    return [
        {"gpu": gpu.name, "bandwidth_pct": 100 * bandwidth, "matmul_pct": 100 * matmul, "is_slow": is_slow}
    ]
