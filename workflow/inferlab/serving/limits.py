"""A scheduler's limits, and the requests that a server turns away."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

REJECTIONS = (
    "it has no prompt or no answer",
    "it is longer than max_model_len, which is by default the model's context; set cap_tokens, or raise that",
    "it would not fit in the KV cache even alone; give the cache more memory, or set cap_tokens",
    "its prompt is longer than max_num_batched_tokens; raise that, or set chunked_prefill",
)


class StepLimits(NamedTuple):
    max_num_seqs: int
    max_num_batched_tokens: int
    max_tokens: int = 0
    """The length of answer that clients allow, for the policies that set room aside for it."""
    chunks_prefills: bool = True
    ranks: int = 1


def rejections(
    prompts: ArrayLike,
    outputs: ArrayLike,
    max_model_len: int,
    cache_tokens: ArrayLike,
    longest_prompt: float = np.inf,
) -> NDArray[np.int8]:
    """0 for a request that is served, and otherwise its reason's place in `REJECTIONS`, from 1."""
    lengths = np.add(prompts, outputs)
    reasons = np.zeros(len(lengths), np.int8)
    reasons[np.greater(prompts, longest_prompt)] = 4
    reasons[lengths > np.add(cache_tokens, 1)] = 3  # the last token is never fed back, so it needs no room
    reasons[lengths > max_model_len] = 2
    reasons[np.equal(prompts, 0) | np.equal(outputs, 0)] = 1
    return reasons
