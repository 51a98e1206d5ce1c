"""What is wrong with a table of timings, found before anything is fitted to it."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from inferlab.formats.timing_tables import STEP_SHAPE
from inferlab.predictors.attention import rows_of_kind
from inferlab.records.tables import Row

# Above any single device, for tables whose own limits are not stated.
MOST_TFLOP_PER_S, MOST_GB_PER_S = 5_000, 25_000
# A small shape can be served from a cache, a little faster than memory allows.
STATED_PEAK_MARGIN = 1.5
INVERSION_PCT = 5
VALUE_BYTES = {"float32": 4, "float8": 1}


class Ceilings(NamedTuple):
    tflop_per_s: float | None = None
    gb_per_s: float | None = None
    binding: bool = True
    """False for measured ceilings, which a kernel that works from a CPU's cache may pass."""


def _duplicates(rows: pd.DataFrame) -> Row:
    times = rows.groupby(STEP_SHAPE.names)["median_ms"]
    repeated = times.size() > 1
    misses = (times.transform("median") / rows["median_ms"] - 1).abs()[times.transform("size") > 1]
    return {
        "duplicate_groups": repeated.sum(),
        "duplicate_spread_pct": 100 * (times.max() / times.min() - 1)[repeated].max(),
        # What even each shape's own median misses its repeats by.
        "noise_floor_pct": 100 * misses.mean(),
    }


def _inversions(prefills: pd.DataFrame) -> Row:
    axes = ["prefill_chunk_size", "kv_cache_size"]
    times = prefills.groupby(axes)["median_ms"].median()
    falls = pd.concat([-100 * times.groupby(level=axis).pct_change() for axis in axes])
    falls = falls[falls > INVERSION_PCT]
    return {"inversions": len(falls), "worst_inversion_pct": falls.max()}


def implied_rates(rows: pd.DataFrame) -> tuple[float, float]:
    """The highest TFLOP/s and GB/s that any row implies, from the least work that it could have done."""
    prefills, chunk = rows["batch_size"] - rows["n_decodes"], rows["prefill_chunk_size"]
    context, decode_keys = rows["kv_cache_size"], rows["n_decodes"] * rows["decode_kv_mean"]
    scores = prefills * chunk * (context + chunk / 2) + decode_keys
    keys = prefills * (context + chunk) + decode_keys
    value_bytes = rows["precision"].map(VALUE_BYTES).fillna(2)
    flops = 4 * rows["q_heads"] * rows["head_dim"] * scores
    read = 2 * rows["kv_heads"] * rows["head_dim"] * value_bytes * keys
    return (flops / rows["median_ms"]).max() / 1e9, (read / rows["median_ms"]).max() / 1e6


def _physics(rows: pd.DataFrame, ceilings: Ceilings) -> Row:
    tflops, bandwidth = implied_rates(rows)
    if np.isnan(tflops):
        return {
            "possible": None,
            "reason": "the head counts are unknown: name the model to check the physics",
        }
    problems = []
    for rate, peak, most, unit in (
        (tflops, ceilings.tflop_per_s, MOST_TFLOP_PER_S, "TFLOP/s"),
        (bandwidth, ceilings.gb_per_s, MOST_GB_PER_S, "GB/s"),
    ):
        if peak and ceilings.binding and rate > STATED_PEAK_MARGIN * peak:
            problems.append(f"{rate:,.0f} {unit}, where the device's stated peak is {peak:,.0f}")
        elif rate > most:
            problems.append(f"{rate:,.0f} {unit}, which no device reaches")
    return {
        "implied_tflop_per_s": tflops,
        "implied_bandwidth_gb_per_s": bandwidth,
        "flop_share_pct": 100 * tflops / (ceilings.tflop_per_s or np.nan),
        "bandwidth_share_pct": 100 * bandwidth / (ceilings.gb_per_s or np.nan),
        "possible": not problems,
        "reason": f"physically impossible: the timings imply {' and '.join(problems)}" if problems else None,
    }


def audit(name: str, attention: pd.DataFrame, ceilings: Ceilings) -> list[Row]:
    audits = []
    for tp, table in attention.groupby("tp"):
        rows = table[table["median_ms"].notna()]
        prefills = rows_of_kind(rows, "prefill")
        coverage = {
            "rows": len(rows),
            **{f"{kind}_rows": (rows["kind"] == kind).sum() for kind in ("prefill", "decode", "mixed")},
            "contexts": prefills["kv_cache_size"].nunique(),
            "max_chunk": prefills["prefill_chunk_size"].max(),
            "max_context": prefills["kv_cache_size"].max(),
            "note": "; ".join(rows["reason"].dropna().unique()) or None,
            "method": table["method"].iloc[0],
        }
        checks = _duplicates(rows) | _inversions(prefills) | _physics(rows, ceilings)
        audits.append({"timings": name, "tp": tp} | coverage | checks)
    return audits
