"""How unevenly a router deals tokens to experts."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

# An expert's popularity falls as this power of its rank. The catalog's times for uneven routing imply about it.
SKEW = 0.7


def experts_touched(experts: int, per_token: int, tokens: ArrayLike) -> NDArray[np.float64]:
    """On average, by a step of that many tokens. Each has its weights read once."""
    chances = np.arange(1, experts + 1) ** -SKEW
    for _ in range(per_token + 1):  # a token takes an expert only once, so the surplus goes to the others
        chances = np.minimum(chances * per_token / chances.sum(), 1)
    touched: NDArray[np.float64] = (1 - (1 - chances) ** np.asarray(tokens)[..., None]).sum(axis=-1)
    return np.maximum(touched, per_token)
