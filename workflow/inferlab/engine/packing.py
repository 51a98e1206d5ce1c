"""A step's sequences end to end, and where each finds its keys. Every device uses this arithmetic.

T is the step's new tokens and S its sequences.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from inferlab.engine.kv_store import KVStore
from inferlab.step import Step


class Span(NamedTuple):
    """`new` tokens that follow `cached` ones in a slot of the store."""

    slot: int
    cached: int
    new: int


def spans_of(step: Step) -> list[Span]:
    return [Span(slot, chunk.cached, chunk.tokens) for slot, chunk in enumerate(step.sequences())]


class Sizes(NamedTuple):
    """All that the host tells a kernel about a step. A graph serves every step within its sizes."""

    tokens: int
    sequences: int
    most_new: int
    most_keys: int

    @classmethod
    def of(cls, spans: Sequence[Span]) -> "Sizes":
        return cls(
            tokens=sum([span.new for span in spans]),
            sequences=len(spans),
            most_new=max([span.new for span in spans]),
            most_keys=max([span.cached + span.new for span in spans]),
        )


class Ranges(NamedTuple):
    """Each sequence's queries in the step, and the rows of the store that any of them sees. All are int32."""

    query_starts: Tensor  # [S + 1]
    key_starts: Tensor  # [S + 1]
    key_counts: Tensor  # [S]
    sizes: Sizes

    def within(self, window: int | None) -> "Ranges":
        """Without the keys that are too old for a sequence's first query."""
        if window is None:
            return self
        counts = torch.minimum(self.key_counts, self.query_starts.diff() + (window - 1))
        starts = self.key_starts.clone()
        starts[:-1] += self.key_counts - counts
        most_keys = min(self.sizes.most_keys, self.sizes.most_new + window - 1)
        return Ranges(self.query_starts, starts, counts, self.sizes._replace(most_keys=most_keys))


class Packed(NamedTuple):
    tokens: Tensor  # [T]
    positions: Tensor  # [T]
    rows: Tensor  # [T], of the store, for the new keys and values
    ranges: Ranges


def pack(store: KVStore, spans: Sequence[Span], tokens: Sequence[int], sizes: Sizes) -> list[int]:
    """One list for one copy to the device. Tokens that only fill `sizes` see nothing but each other."""
    positions: list[int] = []
    rows: list[int] = []
    query_starts, key_starts, key_counts = [0], list[int](), list[int]()

    def add(first_row: int, cached: int, new: int) -> None:
        rows.extend(range(first_row + cached, first_row + cached + new))
        query_starts.append(len(rows))
        key_starts.append(first_row)
        key_counts.append(cached + new)

    for span in spans:
        positions.extend(range(span.cached, span.cached + span.new))
        add(span.slot * store.capacity, span.cached, span.new)
    fillers, spare_row = [0] * (sizes.tokens - len(rows)), store.spare_row
    while len(key_counts) < sizes.sequences:
        new = min(sizes.most_new, sizes.tokens - len(rows))
        add(spare_row, 0, new)
        spare_row += new
    key_starts.append(store.layers.shape[1])
    return [*tokens, *fillers, *positions, *fillers, *rows, *query_starts, *key_starts, *key_counts]


def unpack(values: Tensor, sizes: Sizes) -> Packed:
    """What `pack` listed, once it is on the device."""
    tokens, positions, rows = values[: 3 * sizes.tokens].view(3, -1)
    query_starts, key_starts, key_counts = values[3 * sizes.tokens :].int().split(sizes.sequences + 1)
    return Packed(tokens, positions, rows, Ranges(query_starts, key_starts, key_counts, sizes))
