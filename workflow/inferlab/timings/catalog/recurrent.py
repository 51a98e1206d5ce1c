"""A recurrent layer's kernels on one rank, beside reading and writing each sequence's state."""

from functools import cache

import numpy as np

from inferlab.architecture.gpus import Gpu
from inferlab.timings.catalog.ceilings import LAUNCH_MS, work_ms
from inferlab.timings.catalog.curve import Timed
from inferlab.timings.catalog.files import kernel_table
from inferlab.timings.catalog.products import TOKENS

GATED_DELTA_FAMILIES = ("qwen3_next", "qwen3_5")
UNTIMED_LAUNCHES = 3  # the gates' own projection, splitting the projections, and the gated norm
RECURRENT_CHUNK = 64  # tokens between two visits to a state in a prefill
STATE_VALUE_BYTES, LONG_PREFILL_TOKENS, NEAR = 4, 4096, 1.1


def is_timed(gpu: Gpu, family: str) -> bool:
    return family.startswith(GATED_DELTA_FAMILIES) and not kernel_table(gpu, "gdn").empty


def visit_ms(gpu: Gpu, state_bytes: float) -> float:
    return float(work_ms(gpu, 0, 2 * state_bytes))


@cache
def recurrent_ms(gpu: Gpu, family: str, state_bytes: float) -> Timed:
    """At each of `TOKENS`: what one decode's kernels take, and for each token what it takes in a long prefill."""
    if not is_timed(gpu, family):
        return Timed(
            visit_ms(gpu, state_bytes) * TOKENS / RECURRENT_CHUNK, "estimated from the size of their states"
        )
    table = kernel_table(gpu, "gdn")
    table = table[table["batch_size"] == 1]
    ratios = state_bytes / (
        table["num_v_heads"] * table["head_k_dim"] * table["head_v_dim"] * STATE_VALUE_BYTES
    )
    ratio = float(ratios.iloc[np.abs(np.log(ratios)).argmin()])
    table = table[ratios == ratio].assign(token_ms=lambda rows: rows["latency"] / rows["num_tokens"])
    is_decode = table["phase"] == "generation"
    launch_ms, token_ms = (
        rows.groupby("kernel_source", observed=True)[name].median().sum()
        for rows, name in (
            (table[is_decode], "latency"),
            (table[~is_decode & (table["num_tokens"] >= LONG_PREFILL_TOKENS)], "token_ms"),
        )
    )
    estimate = None if 1 / NEAR < ratio < NEAR else "scaled from the nearest heads that were timed"
    return Timed(launch_ms + UNTIMED_LAUNCHES * LAUNCH_MS + ratio * token_ms * TOKENS, estimate)
