"""The requests of one replay, as arrays in the order of their arrival."""

import math
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]
UNKNOWN = -1
USUAL_SPAN = 512  # the tokens that a hash stands for in Mooncake's traces
# A prefix that this many requests and this share of them have, such as a system prompt, is not one user's own.
COMMON_REQUESTS, COMMON_SHARE = 50, 0.01


def mixed(values: Ints) -> Ints:
    """SplitMix64, cut to 60 bits. 0 stays 0."""
    bits = values.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray((bits ^ (bits >> np.uint64(31))) >> np.uint64(4)).view(np.int64)


def ranges(starts: Ints, counts: Ints) -> Ints:
    """Each range of that many from its start, one after the other."""
    return np.asarray(np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum()))


@dataclass(frozen=True)
class Prefixes:
    span_tokens: int
    hashes: Ints
    """Of all requests, numbered from 0. Each stands for all the text up to the end of its span."""
    first: Ints
    counts: Ints
    """Each request's place among them, and its number of whole spans that another request has too. `UNKNOWN`
    where it has no hashes."""
    common: Ints
    salts: Ints
    """Past its first `common` hashes, a request shares a prefix only with those of the same salt."""

    @classmethod
    def of(cls, lists: pa.Array, prompt_tokens: Ints, span_tokens: int) -> Self:
        lengths = lists.value_lengths().fill_null(0).to_numpy().astype(np.int64)
        first = np.cumsum(lengths) - lengths
        places = mixed(np.arange(1, lengths.max() + 1))[ranges(np.zeros_like(first), lengths)]
        # A sum over each id and its place, so that a span matches only after the same text.
        sums = np.append(0, np.cumsum(mixed(lists.flatten().to_numpy() ^ places)))
        spans, _ = pd.factorize(sums[1:] - np.repeat(sums[first], lengths))
        uses, whole = np.bincount(spans)[spans], np.minimum(lengths, prompt_tokens // span_tokens)

        def leading(least_uses: float) -> Ints:
            """A span has no more uses than the one before it."""
            before = np.append(0, np.cumsum(uses >= least_uses))
            return np.asarray(before[first + whole] - before[first])

        counts = np.where(lists.is_null().to_numpy(zero_copy_only=False), UNKNOWN, leading(2))
        common = leading(max(COMMON_REQUESTS, COMMON_SHARE * len(first)))
        return cls(span_tokens, spans, first, counts, common, np.zeros_like(first))

    def take(self, rows: Ints, copies: Ints | None) -> Self:
        salts = self.salts[rows] if copies is None else mixed(self.salts[rows] + copies)
        return replace(
            self, first=self.first[rows], counts=self.counts[rows], common=self.common[rows], salts=salts
        )


@dataclass(frozen=True)
class Load:
    arrival_s: Floats
    prompt_tokens: Ints
    output_tokens: Ints
    cached_tokens: Ints | None = None
    """Of each prompt, as a log states them, or `UNKNOWN`."""
    prefixes: Prefixes | None = None
    counted: Flags | None = None
    """By default all. The others only keep the servers busy before and after those that count."""

    @classmethod
    def of(cls, trace: pd.DataFrame) -> Self:
        prompts, cached, prefixes = trace["prompt_tokens"].to_numpy(np.int64), None, None
        if "cached_tokens" in trace and trace["cached_tokens"].count():
            cached = trace["cached_tokens"].fillna(UNKNOWN).to_numpy(np.int64)
        if "prefix_hashes" in trace and trace["prefix_hashes"].count():
            own = trace["prefix_span_tokens"].max() if "prefix_span_tokens" in trace else math.nan
            lists = pa.chunked_array(pa.array(trace["prefix_hashes"], pa.list_(pa.int64()), from_pandas=True))
            prefixes = Prefixes.of(lists.combine_chunks(), prompts, USUAL_SPAN if pd.isna(own) else int(own))
        return cls(
            trace["arrival_s"].to_numpy(float),
            prompts,
            trace["output_tokens"].to_numpy(np.int64),
            cached,
            prefixes,
        )

    def __len__(self) -> int:
        return len(self.arrival_s)

    def is_counted(self) -> Flags:
        return np.ones(len(self), bool) if self.counted is None else self.counted

    def rate_per_s(self) -> float:
        """NaN for requests that all arrive at one instant."""
        span_s = float(self.arrival_s[-1] - self.arrival_s[0])
        return (len(self) - 1) / span_s if span_s else math.nan

    def take(self, rows: Ints, copies: Ints | None = None) -> "Load":
        """Rows of another copy than 0 have prefixes of their own, but for the common ones."""
        return Load(
            self.arrival_s[rows],
            self.prompt_tokens[rows],
            self.output_tokens[rows],
            None if self.cached_tokens is None else self.cached_tokens[rows],
            self.prefixes and self.prefixes.take(rows, copies),
            None if self.counted is None else self.counted[rows],
        )

    def cycled(self, start: int, stop: int) -> "Load":
        """Those requests of this load repeated without end in both directions, all at one instant."""
        rounds, rows = np.divmod(np.arange(start, stop), len(self))
        return replace(self.take(rows, rounds), arrival_s=np.zeros(len(rows)), counted=None)

    def stated_hits(self, shared_prefix_tokens: int) -> Ints:
        """The cached tokens of the prompts that have no hashes. Empty where there are none."""
        if self.cached_tokens is None and not shared_prefix_tokens:
            return np.zeros(0, np.int64)
        stated = np.full(len(self), UNKNOWN) if self.cached_tokens is None else self.cached_tokens
        hits = np.minimum(np.where(stated == UNKNOWN, shared_prefix_tokens, stated), self.prompt_tokens - 1)
        return np.where(self.prefixes.counts == UNKNOWN, hits, 0) if self.prefixes else hits
