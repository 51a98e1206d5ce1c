"""The requests that a server turns away."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

REJECTIONS = (
    "it has no prompt or no answer",
    "it is longer than max_model_len, which is by default the model's context; set cap_tokens, or raise that",
    "it would not fit in the KV cache even alone; give the cache more memory, or set cap_tokens",
)


def rejections(
    prompts: ArrayLike, outputs: ArrayLike, max_model_len: int, cache_tokens: ArrayLike
) -> NDArray[np.int8]:
    """0 for a request that is served, and otherwise its reason's place in `REJECTIONS`, from 1."""
    lengths = np.add(prompts, outputs)
    reasons = np.zeros(len(lengths), np.int8)
    reasons[lengths > np.add(cache_tokens, 1)] = 3  # the last token is never fed back, so it needs no room
    reasons[lengths > max_model_len] = 2
    reasons[np.equal(prompts, 0) | np.equal(outputs, 0)] = 1
    return reasons
