"""The one schema of timings, whether they were measured here or imported."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from inferlab.records.schema import BOOL, FLOAT, INT, TEXT, columns, nullable
from inferlab.records.tables import Row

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

ATTENTION = columns(STEP_SHAPE, _MEDIAN, CONDITIONS, RANK_HEADS)  # one layer on one rank
DENSE = columns(OPERATOR_SHAPE, _MEDIAN, CONDITIONS)
STEPS = columns(STEP_SHAPE, _MEDIAN, CONDITIONS)  # the whole model


class Step(NamedTuple):
    """Equal prefills, and decodes at any contexts."""

    chunk: int = 0
    context: int = 0
    prefills: int = 0
    decodes: Sequence[int] = ()

    def sequences(self) -> list[tuple[int, int]]:
        """Cached and new tokens of each."""
        return [(cached, 1) for cached in self.decodes] + [(self.context, self.chunk)] * self.prefills

    def longest(self) -> int:
        return max(cached + new for cached, new in self.sequences())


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
    fields = {"tp": tp, "chunk": step.chunk, "context": step.context, "prefills": step.prefills}
    mean, longest = sum(step.decodes) / max(1, len(step.decodes)), max(step.decodes, default=0)
    frame = pd.DataFrame([fields]).assign(
        n_decodes=len(step.decodes), decode_kv_mean=mean, decode_kv_max=longest
    )
    row: Row = step_columns(frame).to_dict("records")[0]
    return row
