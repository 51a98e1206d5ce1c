"""The size of a server's KV cache, where it neither reported one nor was seen to run out."""

import math

import numpy as np
import pandas as pd

from inferlab.studies.calibration.stretches import decoding, timed
from inferlab.timings.settings import ServerLimits

BLOCK_TOKENS = 16
LEAST_DECODING_S = 1e-3


def most_in_use(requests: pd.DataFrame) -> int:
    """In tokens of whole blocks. A request holds its prompt from its first token on, and its answer grows evenly."""
    known = timed(requests)
    per_s = (known["output_tokens"] / (known["ended_s"] - known["first_s"]).clip(LEAST_DECODING_S)).to_numpy()
    at_zero = known["prompt_tokens"].to_numpy() - per_s * known["first_s"].to_numpy()
    # The sum falls only when a request ends.
    moments_s = np.nextafter(known["ended_s"].to_numpy(), -np.inf)
    held = decoding(known, moments_s, at_zero) + moments_s * decoding(known, moments_s, per_s)
    longest = int((requests["prompt_tokens"] + requests["output_tokens"]).max())
    return BLOCK_TOKENS * math.ceil(max(round(float(held.max())), longest) / BLOCK_TOKENS)


def with_cache(
    limits: ServerLimits, room_tokens: int | None, seen_tokens: int
) -> tuple[ServerLimits, list[str]]:
    """With what is to be said of it. `room_tokens` is what the stated model and GPU give."""
    if limits.kv_tokens:
        return limits, []
    if room_tokens is None:
        return limits, [
            f"the size of the KV cache is not known, so the cautious end of each range assumes only the {seen_tokens} "
            "tokens that were seen in use, unless kv_blocks or the model and gpu are stated"
        ]
    if room_tokens < seen_tokens:
        return limits._replace(kv_tokens=seen_tokens), [
            f"the stated model and GPU leave room for a KV cache of {room_tokens} tokens, but {seen_tokens} were seen "
            "in use and are assumed, so check tensor_parallel, weights and kv_cache"
        ]
    return limits._replace(kv_tokens=room_tokens), [
        f"the KV cache of {room_tokens} tokens is worked out from the model and the GPU's memory, and kv_blocks can "
        "state it"
    ]
