"""Drafts from the text so far."""

from collections.abc import Sequence


class PromptLookup:
    """Proposes what followed the latest earlier occurrence of the last few tokens."""

    def __init__(self, longest: int = 3, shortest: int = 2) -> None:
        self._sizes = range(longest, shortest - 1, -1)
        self._follower: dict[tuple[int, ...], int] = {}
        self._indexed = 0

    def _index(self, tokens: Sequence[int]) -> None:
        for position in range(self._indexed, len(tokens)):
            for size in self._sizes:
                if size <= position:
                    self._follower[tuple(tokens[position - size : position])] = position
        self._indexed = len(tokens)

    def continuation(self, tokens: Sequence[int], k: int) -> list[int]:
        """`tokens` only ever grow between calls."""
        self._index(tokens)
        for size in self._sizes:
            if (start := self._follower.get(tuple(tokens[-size:]))) is not None:
                period = len(tokens) - start  # a match near the end goes on repeating
                return [tokens[start + i % period] for i in range(k)]
        return []
