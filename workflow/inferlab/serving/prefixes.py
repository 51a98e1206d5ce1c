"""The text that a load's requests share, as hashes of its spans."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from inferlab.serving.arrays import Flags, Ints, mixed, ranges
from inferlab.serving.sessions import LEAST_GROWING_SHARE, NONE, Sessions

USUAL_SPAN = 512  # the tokens that a hash stands for in Mooncake's traces
# A prefix that this many requests and this share of them have, such as a system prompt, is not one user's own.
COMMON_REQUESTS, COMMON_SHARE = 50, 0.01


@dataclass(frozen=True)
class Prefixes:
    hashes: Ints
    ends: Ints
    """Of all requests. A hash is numbered from 0, and stands for all the text up to that many tokens."""
    first: Ints
    counts: Ints
    """Each request's place among them, and its number of spans that another request has too."""
    common: Ints
    salts: Ints
    """Past its first `common` hashes, a request shares a prefix only with those of the same salt."""
    is_hashed: Flags
    """Whether the trace gave it hashes."""
    span_tokens: int = 0
    """Of every span, or 0 where they differ."""

    @classmethod
    def of(cls, lists: pa.Array, prompt_tokens: Ints, span_tokens: int) -> Self:
        lengths = lists.value_lengths().fill_null(0).to_numpy().astype(np.int64)
        first = np.cumsum(lengths) - lengths
        places = ranges(np.ones_like(first), lengths)
        # A sum over each id and its place, so that a span matches only after the same text.
        sums = np.append(0, np.cumsum(mixed(lists.flatten().to_numpy() ^ mixed(places))))
        spans, _ = pd.factorize(sums[1:] - np.repeat(sums[first], lengths))
        uses, whole = np.bincount(spans)[spans], np.minimum(lengths, prompt_tokens // span_tokens)

        def leading(least_uses: float) -> Ints:
            """A span has no more uses than the one before it."""
            before = np.append(0, np.cumsum(uses >= least_uses))
            return np.asarray(before[first + whole] - before[first])

        is_hashed = lists.is_valid().to_numpy(zero_copy_only=False)
        common = leading(max(COMMON_REQUESTS, COMMON_SHARE * is_hashed.sum()))
        return cls(
            spans,
            places * span_tokens,
            first,
            leading(2),
            common,
            np.zeros_like(first),
            is_hashed,
            span_tokens,
        )

    @classmethod
    def none(cls, requests: int) -> Self:
        no_spans, zeros = np.zeros(0, np.int64), np.zeros(requests, np.int64)
        return cls(no_spans, no_spans, zeros, zeros, zeros, zeros, np.zeros(requests, bool))

    def even_ends(self) -> list[int]:
        """Those that serve every request, or none."""
        spans = int(self.counts.max(initial=0)) if self.span_tokens else 0
        return [self.span_tokens * (place + 1) for place in range(spans)]

    def are_shared(self) -> bool:
        return bool(self.counts.any())

    def with_histories(self, sessions: Sessions, prompt_tokens: Ints, output_tokens: Ints) -> Self:
        """A turn without hashes starts with the turn before it: its prompt and, where there is room, its answer.

        Turns that so continue each other share one row of spans: the first one's own, and then two for each turn.
        """
        order, earlier = np.lexsort([sessions.turns, sessions.ids]), sessions.earlier_turns()
        before, prompts = earlier[order], prompt_tokens[order]
        is_later = (before != NONE) & ~self.is_hashed[order]
        continues = is_later & (prompts > prompt_tokens[before])
        if not continues.any() or continues.sum() < LEAST_GROWING_SHARE * is_later.sum():
            return self  # the requests of a session are unrelated, and any growth is chance
        has_answer = continues & (prompts >= prompt_tokens[before] + output_tokens[before])
        inherited = np.where(continues, 0, self.counts[order])
        added = np.append(continues[1:].astype(np.int64) + has_answer[1:], 0)  # what the next turn repeats
        stops = np.cumsum(inherited + added)
        starts, own_starts = stops - inherited - added, stops - added
        hashes = np.arange(stops[-1]) + self.hashes.max(initial=-1) + 1
        ends = np.zeros(stops[-1], np.int64)
        places, sources = ranges(starts, inherited), ranges(self.first[order], inherited)
        hashes[places], ends[places] = self.hashes[sources], self.ends[sources]
        ends[own_starts[added > 0]] = prompts[added > 0]
        ends[own_starts[added > 1] + 1] = (prompts + output_tokens[order])[added > 1]
        heads = np.maximum.accumulate(np.where(continues, 0, np.arange(len(order))))
        back = np.argsort(order)
        return replace(
            self,
            hashes=hashes,
            ends=ends,
            span_tokens=0,
            first=starts[heads][back],
            counts=(stops - starts[heads])[back],
            common=self.common[order][heads][back],
        )

    def take(self, rows: Ints, copies: Ints | None) -> Self:
        salts = self.salts[rows] if copies is None else mixed(self.salts[rows] + copies)
        return replace(
            self,
            first=self.first[rows],
            counts=self.counts[rows],
            common=self.common[rows],
            salts=salts,
            is_hashed=self.is_hashed[rows],
        )
