"""Comparing two runs of tokens."""

from collections.abc import Sequence


def matching(ours: Sequence[int], theirs: Sequence[int]) -> int:
    """How many of their first tokens are the same."""
    return [*(a == b for a, b in zip(ours, theirs, strict=False)), False].index(False)
