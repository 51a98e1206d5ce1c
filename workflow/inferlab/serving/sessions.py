"""Which requests of a load are turns of one conversation."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from inferlab.serving.arrays import Floats, Ints, mixed

NONE = -1
# Of the later turns, at least this share is longer than the turn before if prompts carry their history.
LEAST_GROWING_SHARE = 2 / 3
# A turn that follows an answer has no time of its own. For its order and the rate, that answer takes this long.
USUAL_FIRST_TOKEN_S, USUAL_TOKEN_S = 0.5, 0.025


def usual_answer_s(output_tokens: int | Ints | pd.Series) -> Floats:
    return np.asarray(USUAL_FIRST_TOKEN_S + USUAL_TOKEN_S * output_tokens, float)


@dataclass(frozen=True)
class Sessions:
    ids: Ints
    """`NONE` for a request that is in none."""
    turns: Ints
    """From 0 in each session."""
    think_s: Floats
    """From the answer before it to its own arrival. NaN for a request that arrives at its own time."""

    @classmethod
    def of(cls, trace: pd.DataFrame) -> Self | None:
        if "session" not in trace or not trace["session"].count():
            return None
        ids = trace["session"].fillna(NONE).astype(np.int64)
        turns = ids.groupby(ids).cumcount().where(ids != NONE, 0)
        think_s = trace["think_s"].to_numpy(float) if "think_s" in trace else np.full(len(trace), np.nan)
        return cls(ids.to_numpy(), turns.to_numpy(np.int64), think_s)

    def take(self, rows: Ints, copies: Ints | None) -> Self:
        ids = self.ids[rows]
        if copies is not None:
            ids = np.where(ids == NONE, NONE, ids ^ mixed(copies.astype(np.int64)))
        return replace(self, ids=ids, turns=self.turns[rows], think_s=self.think_s[rows])

    def earlier_turns(self) -> Ints:
        """The row of the turn before each, or `NONE` where the load does not have that."""
        order = np.lexsort([self.turns, self.ids])
        ids, turns, earlier = self.ids[order], self.turns[order], np.full(len(order), NONE)
        is_next = (ids[1:] == ids[:-1]) & (turns[1:] == turns[:-1] + 1)
        earlier[order[1:][is_next]] = order[:-1][is_next]
        return earlier

    def waits(self, all_wait: bool) -> bool:
        return bool((self.next_turns(all_wait) != NONE).any())

    def next_turns(self, all_wait: bool) -> Ints:
        """The row that waits for each one's answer, or `NONE`."""
        earlier, later = self.earlier_turns(), np.full(len(self.ids), NONE)
        waits = (earlier != NONE) & (earlier < np.arange(len(earlier))) & (all_wait | ~np.isnan(self.think_s))
        later[earlier[waits]] = np.flatnonzero(waits)
        return later
