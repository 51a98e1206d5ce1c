"""The requests of one replay, as arrays in the order of their arrival."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from inferlab.serving.arrays import Flags, Floats, Ints
from inferlab.serving.prefixes import USUAL_SPAN, Prefixes
from inferlab.serving.sessions import Sessions

UNKNOWN = -1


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
    sessions: Sessions | None = None

    @classmethod
    def of(cls, trace: pd.DataFrame) -> Self:
        prompts, cached, prefixes = trace["prompt_tokens"].to_numpy(np.int64), None, None
        if "cached_tokens" in trace and trace["cached_tokens"].count():
            cached = trace["cached_tokens"].fillna(UNKNOWN).to_numpy(np.int64)
        if "prefix_hashes" in trace and trace["prefix_hashes"].count():
            own = trace["prefix_span_tokens"].max() if "prefix_span_tokens" in trace else math.nan
            lists = pa.chunked_array(pa.array(trace["prefix_hashes"], pa.list_(pa.int64()), from_pandas=True))
            prefixes = Prefixes.of(lists.combine_chunks(), prompts, USUAL_SPAN if pd.isna(own) else int(own))
        outputs, sessions = trace["output_tokens"].to_numpy(np.int64), Sessions.of(trace)
        if sessions and cached is None:  # a log's own count of hits goes before what the lengths suggest
            prefixes = (prefixes or Prefixes.none(len(trace))).with_histories(sessions, prompts, outputs)
            prefixes = prefixes if len(prefixes.hashes) else None
        return cls(trace["arrival_s"].to_numpy(float), prompts, outputs, cached, prefixes, sessions=sessions)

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
            self.sessions and self.sessions.take(rows, copies),
        )

    def cycled(self, start: int, stop: int) -> "Load":
        """Those requests of this load repeated without end in both directions, all at one instant."""
        rounds, rows = np.divmod(np.arange(start, stop), len(self))
        return replace(self.take(rows, rounds), arrival_s=np.zeros(len(rows)), counted=None, sessions=None)

    def stated_hits(self, shared_prefix_tokens: int) -> Ints:
        """The cached tokens of the prompts that have no hashes. Empty where there are none."""
        if self.cached_tokens is None and not shared_prefix_tokens:
            return np.zeros(0, np.int64)
        stated = np.full(len(self), UNKNOWN) if self.cached_tokens is None else self.cached_tokens
        hits = np.minimum(np.where(stated == UNKNOWN, shared_prefix_tokens, stated), self.prompt_tokens - 1)
        return np.where(self.prefixes.is_hashed, 0, hits) if self.prefixes else hits
