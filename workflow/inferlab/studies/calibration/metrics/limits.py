"""A replica's sequence cap, token budget and KV cache, as far as its gauges show them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from inferlab.errors import InputError
from inferlab.records.tables import Row
from inferlab.studies.calibration.cache import with_cache
from inferlab.studies.calibration.metrics.windows import Windows
from inferlab.studies.calibration.replays import BLOCK
from inferlab.timings.learned.settings import StatedLimits
from inferlab.timings.settings import ServerLimits

LEAST_AT_CAP, PILED_UP = 3, 1.5
NOTABLE_USAGE, NOTABLE_HITS, SEEN_SHARE = 0.02, 0.2, 0.9


class Found(NamedTuple):
    limits: ServerLimits
    is_cap_assumed: bool
    seen_kv_tokens: int
    doubts: list[str]


def _most_running(steps: pd.DataFrame, rows: pd.DataFrame) -> int:
    return max(1, int(np.fmax(steps["running"].max(), rows["decoding"].max())))


def _shown_cap(steps: pd.DataFrame) -> int | None:
    """Samples pile up at a cap, and requests wait there."""
    most = steps["running"].max()
    waiting = steps.loc[steps["running"] == most, "waiting"]
    is_piled_up = len(waiting) >= max(LEAST_AT_CAP, PILED_UP * (steps["running"] == most - 1).sum())
    return int(most) if is_piled_up and most >= 1 and (waiting > 0).mean() >= 0.5 else None


def _context_tokens(rows: pd.DataFrame) -> pd.Series:
    return rows["mean_prompt_tokens"] + rows["mean_output_tokens"] / 2


def _kv_tokens_in_effect(rows: pd.DataFrame, reported: float | None) -> int | None:
    """Requests that share a prefix hold it once, and rebuilt ones each hold their own."""
    used = rows[rows["kv_usage"] > NOTABLE_USAGE]
    if used.empty:
        return None
    tokens = int((used["decoding"] * _context_tokens(used)).sum() / used["kv_usage"].sum())
    if reported is None or pd.isna(reported):
        return tokens
    return tokens if tokens > reported and used["hit_share"].mean() > NOTABLE_HITS else None


def limits_of(
    steps: pd.DataFrame,
    rows: pd.DataFrame,
    reported_kv_tokens: float | None,
    stated: StatedLimits,
    usual: ServerLimits,
) -> Found:
    """`usual` has the engine's defaults, and the KV cache that a stated model and GPU give."""
    most, doubts = _most_running(steps, rows), []
    if stated.max_num_seqs and stated.max_num_seqs < steps["running"].max():
        raise InputError(
            f"max_num_seqs is {stated.max_num_seqs}, but a replica ran {most} requests at once. Correct it, or leave "
            "it out."
        )
    cap = stated.max_num_seqs or _shown_cap(steps)
    kv_tokens = BLOCK * stated.kv_blocks if stated.kv_blocks else reported_kv_tokens
    if not stated.kv_blocks and (in_effect := _kv_tokens_in_effect(rows, kv_tokens)):
        kv_tokens = in_effect
        doubts.append(
            f"the KV cache is estimated from its usage to hold {in_effect} tokens of such requests, and kv_blocks can "
            "state it"
        )
    limits = usual._replace(
        max_num_seqs=cap or max(usual.max_num_seqs, 2 * most),
        max_num_batched_tokens=stated.max_num_batched_tokens or usual.max_num_batched_tokens,
        kv_tokens=int(kv_tokens) if kv_tokens and pd.notna(kv_tokens) else None,
    )
    seen_kv_tokens = int(most * _context_tokens(rows).median())
    if not cap:
        doubts.append(
            f"the metrics do not show the sequence cap, so {limits.max_num_seqs} is assumed unless max_num_seqs "
            "states it"
        )
    limits, cache_doubts = with_cache(limits, usual.kv_tokens, seen_kv_tokens)
    return Found(limits, not cap, seen_kv_tokens, doubts + cache_doubts)


def seen_load(steps: pd.DataFrame, rows: pd.DataFrame, windows: Windows, limits: ServerLimits) -> Row:
    """The columns of a fit that say what it has seen. A stall makes a window or two look crowded."""
    in_flight = 1 + rows["decoding"] + rows["ttft_sum_s"] / rows["duration_s"]
    lengths = rows["mean_prompt_tokens"] + rows["mean_output_tokens"]
    longest = {}
    for name in ("prompt", "output"):
        filled, edges = np.flatnonzero(windows.whole[f"{name}_counts"]), windows.edges(name)
        last_edge = edges[min(filled[-1], len(edges) - 1)] if len(filled) else 0
        longest[name] = max(last_edge, rows[f"mean_{name}_tokens"].max())
    most = _most_running(steps, rows)
    return {
        "seen_in_flight": in_flight.quantile(SEEN_SHARE, interpolation="higher"),
        "seen_least_in_flight": in_flight.quantile(1 - SEEN_SHARE, interpolation="lower"),
        "seen_prompt_tokens": rows["mean_prompt_tokens"].quantile(SEEN_SHARE, interpolation="higher"),
        "seen_request_tokens": lengths.quantile(SEEN_SHARE, interpolation="higher"),
        "seen_sequences": most,
        "seen_step_tokens": int(min(limits.max_num_batched_tokens, longest["prompt"] + most)),
        "seen_context_tokens": int(sum(longest.values())),
    }
