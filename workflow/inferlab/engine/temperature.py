"""What the sampler and its settings agree on. The one must not need pydantic, nor the other torch."""

GREEDY_BELOW = 1e-5
