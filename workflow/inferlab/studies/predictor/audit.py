"""What is wrong with a table of timings, found before anything is fitted to it."""

import numpy as np
import pandas as pd

from inferlab.architecture.shape import ModelShape
from inferlab.formats.timing_tables import STEP_SHAPE, rows_of_kind
from inferlab.records.tables import Row
from inferlab.studies.predictor.physics import Ceilings, Rates, attention_rates, dense_rates

INVERSION_PCT = 5
MOST_NAMED = 3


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


def _physics(attention: Rates, dense: list[Rates], ceilings: Ceilings) -> Row:
    if np.isnan(attention.tflop_per_s):
        return {
            "possible": None,
            "reason": "the head counts are unknown: name the model to check the physics",
        }
    problems = [problem for rates in (attention, *dense) for problem in rates.impossibilities(ceilings)]
    reason = (
        f"physically impossible: {'; '.join(problems[:MOST_NAMED])}. "
        "Check the model, the TP degree and the unit of the times"
    )
    return {
        "implied_tflop_per_s": attention.tflop_per_s,
        "implied_bandwidth_gb_per_s": attention.gb_per_s,
        "flop_share_pct": 100 * attention.tflop_per_s / (ceilings.tflop_per_s or np.nan),
        "bandwidth_share_pct": 100 * attention.gb_per_s / (ceilings.gb_per_s or np.nan),
        "possible": not problems,
        "reason": reason if problems else None,
    }


def audit(
    name: str, attention: pd.DataFrame, dense: pd.DataFrame, shape: ModelShape | None, ceilings: Ceilings
) -> list[Row]:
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
        others = dense_rates(dense, shape, tp, ceilings.weight_bytes) if shape else []
        physics = _physics(attention_rates(rows), others, ceilings)
        checks = _duplicates(rows) | _inversions(prefills) | physics
        audits.append({"timings": name, "tp": tp} | coverage | checks)
    return audits
