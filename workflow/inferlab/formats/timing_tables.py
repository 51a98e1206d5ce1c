"""The one schema of timings, whether they were measured here or imported."""

import numpy as np
import pandas as pd

from inferlab.architecture.operators import Role
from inferlab.records.schema import BOOL, FLOAT, INT, TEXT, columns, nullable
from inferlab.records.tables import Row
from inferlab.step import Chunk, Step

STEP_SHAPE = columns(
    tp=INT,
    kind=TEXT,  # prefill, batched_prefill, decode or mixed
    prefill_chunk_size=INT,  # new tokens of each prefill
    kv_cache_size=INT,  # cached tokens of each prefill; in a decode step, the mean of its decodes
    batch_size=INT,
    is_prefill=BOOL,
    n_decodes=INT,
    decode_kv_mean=FLOAT,
    decode_kv_max=INT,
)
STEP_KEY = ("prefill_chunk_size", "kv_cache_size", "batch_size", "decode_kv_max", "decode_kv_mean")
OPERATOR_SHAPE = columns(
    tp=INT,
    operator=TEXT,
    per=TEXT,  # runs once a layer, or once a step
    sized_by=TEXT,  # tokens or sequences
    size=INT,
)
# Timings that differ in any of these are never fitted together.
CONDITIONS = columns(method=TEXT, backend=TEXT, precision=TEXT)
_MEDIAN = columns(median_ms=nullable(FLOAT), reason=nullable(TEXT), disturbed=nullable(BOOL))
RANK_HEADS = columns(q_heads=nullable(INT), kv_heads=nullable(INT), head_dim=nullable(INT))
TOUCHED = columns(experts_touched=nullable(FLOAT))  # in one layer

ATTENTION = columns(STEP_SHAPE, _MEDIAN, CONDITIONS, RANK_HEADS)  # one layer on one rank
WINDOWED = columns(ATTENTION, window=INT)  # a layer with a sliding window, at contexts within it
DENSE = columns(OPERATOR_SHAPE, _MEDIAN, CONDITIONS, TOUCHED)
PRODUCTS = columns(OPERATOR_SHAPE, _MEDIAN, CONDITIONS)  # parts of the operator `layer`, so never priced
STEPS = columns(STEP_SHAPE, _MEDIAN, CONDITIONS, TOUCHED)  # the whole model

# Operators of inferlab's own profiles.
HOST, EXPERTS = "host", "experts"
PRODUCT_ROLES = {
    "qkv": Role.QKV,
    "attention_output": Role.ATTENTION_OUTPUT,
    "mlp_up": Role.MLP_UP,
    "mlp_down": Role.MLP_DOWN,
}


def operator_row(tp: int, operator: str, per: str, sized_by: str, size: int) -> Row:
    return dict(zip(OPERATOR_SHAPE.names, (tp, operator, per, sized_by, size), strict=True))


def step_columns(steps: pd.DataFrame) -> pd.DataFrame:
    """STEP_SHAPE from tp, chunk, context, prefills, n_decodes, decode_kv_mean and decode_kv_max."""
    prefills, decodes = steps["prefills"], steps["n_decodes"]
    kinds = [prefills == 0, decodes > 0, prefills > 1]
    return steps.assign(
        kind=np.select(kinds, ["decode", "mixed", "batched_prefill"], "prefill"),
        prefill_chunk_size=steps["chunk"],
        kv_cache_size=steps["context"].where(prefills > 0, steps["decode_kv_mean"].round()).astype("int64"),
        batch_size=prefills + decodes,
        is_prefill=prefills > 0,
    )[STEP_SHAPE.names]


def step_row(step: Step, tp: int) -> Row:
    """For a step whose prefills are equal."""
    chunk = step.prefills[0] if step.prefills else Chunk(tokens=0, cached=0)
    fields = {
        "tp": tp,
        "chunk": chunk.tokens,
        "context": chunk.cached,
        "prefills": len(step.prefills),
        "n_decodes": len(step.decodes),
        "decode_kv_mean": sum(step.decodes) / max(1, len(step.decodes)),
        "decode_kv_max": max(step.decodes, default=0),
    }
    row: Row = step_columns(pd.DataFrame([fields])).to_dict("records")[0]
    return row


def step_of_row(row: Row) -> Step:
    """Its decodes have the row's count, total and longest, which is all that the row says of them."""
    count, longest = row["n_decodes"], row["decode_kv_max"]
    decodes = []
    if count:
        each, spare = divmod(round(row["decode_kv_mean"] * count) - longest, max(count - 1, 1))
        decodes = [longest, *(each + (index < spare) for index in range(count - 1))]
    chunk = Chunk(tokens=row["prefill_chunk_size"], cached=row["kv_cache_size"])
    return Step(prefills=[chunk] * (row["batch_size"] - count), decodes=decodes)


def rows_of_kind(attention: pd.DataFrame, kind: str) -> pd.DataFrame:
    """The timed rows that a regressor of that kind describes: at most one prefill a step."""
    one_prefill = attention["batch_size"] - attention["n_decodes"] <= 1
    return attention[(attention["kind"] == kind) & one_prefill & attention["median_ms"].notna()]
