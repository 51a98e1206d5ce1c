"""How unevenly a router deals tokens to experts."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

# An expert's popularity falls as this power of its rank. The catalog's times for uneven routing imply about it.
SKEW = 0.7
TOKENS_A_READ = 200  # an expert's products for this many tokens take about as long as reading its weights
DRAWS, MOST_DRAWN_TOKENS = 16, 4096


def _chances(experts: int, per_token: int) -> NDArray[np.float64]:
    """That a token takes each expert."""
    popularity = np.arange(1, experts + 1) ** -SKEW
    chances = np.ones(experts)
    # A token takes an expert only once, so the surplus goes to the others.
    for sure in range(min(per_token, experts)):
        chances[sure:] = popularity[sure:] * (per_token - sure) / popularity[sure:].sum()
        if chances[sure] <= 1:
            break
        chances[sure] = 1
    return chances


def experts_touched(experts: int, per_token: int, tokens: ArrayLike) -> NDArray[np.float64]:
    """On average, by a step of that many tokens. Each has its weights read once."""
    chances = _chances(experts, per_token)
    touched: NDArray[np.float64] = (1 - (1 - chances) ** np.asarray(tokens)[..., None]).sum(axis=-1)
    return np.maximum(touched, per_token)


def draw_routes(experts: int, per_token: int, tokens: int, seed: int) -> NDArray[np.int64]:
    """[tokens, per_token] different experts, each taken with the chance that `experts_touched` assumes."""
    rng = np.random.default_rng(seed)
    order = rng.permuted(np.tile(np.arange(experts), (tokens, 1)), axis=1)
    # The chances lie end to end, and marks one apart pick from them: none is long enough to be picked twice.
    ends = _chances(experts, per_token)[order].cumsum(axis=1)
    marks = (rng.random((tokens, 1)) + np.arange(per_token)) * (ends[:, -1:] / per_token)
    places = (ends[:, None, :] <= marks[:, :, None]).sum(axis=2)
    return np.take_along_axis(order, places.clip(max=experts - 1), axis=1)


def busiest_group_share(experts: int, per_token: int, groups: int, tokens: int) -> float:
    """Of a step's expert work, on the slowest of the groups between which the experts are dealt.

    A group's time goes by the experts that it reads for few tokens, and by its tokens for many.
    """
    rng, tokens = np.random.default_rng(0), min(tokens, MOST_DRAWN_TOKENS)
    shares = []
    for seed in range(DRAWS):
        routed = np.bincount(draw_routes(experts, per_token, tokens, seed).ravel(), minlength=experts)
        work = rng.permutation((routed > 0) + routed / TOKENS_A_READ)
        shares.append(work.reshape(groups, -1).sum(axis=1).max() / work.sum())
    return float(np.mean(shares))
