"""A trace's shape over time, and more requests of that shape.

The trace is cut wherever its rate or its lengths change by more than chance explains. Within each stretch that
is left, a copy of its requests is turned in time by a random amount, as if other users had sent it. So peaks and
bursts grow with the traffic, and chance does not.
"""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from inferlab.serving.arrays import Flags, Floats, Ints, mixed, ranges
from inferlab.serving.load import Load
from inferlab.serving.sessions import NONE

SIGNIFICANT_Z, LEAST_COMPARED = 4, 16
APART_S = 1e-7  # between requests of one instant, so that every stretch has a length
MOST_COPIES = 2**20
PROMPT_TOKENS_A_DECODE = 10  # roughly, in cost


def work_of(load: Load) -> Floats:
    """Of each request, in output tokens or their like."""
    return np.asarray(load.prompt_tokens / PROMPT_TOKENS_A_DECODE + load.output_tokens)


def _differ(values: Floats, bounds: Ints, is_duration: bool) -> Flags:
    """Whether the means of each two neighbouring parts do."""
    counts, sums = np.diff(bounds).reshape(-1, 2), np.add.reduceat(values, bounds[:-1]).reshape(-1, 2)
    means, error = sums / counts, np.sqrt((1 / counts).sum(axis=1))
    if is_duration:  # of Poisson arrivals
        return np.asarray(np.abs(np.log(means[:, 0] / means[:, 1])) > SIGNIFICANT_Z * error)
    squares = np.add.reduceat(values**2, bounds[:-1:2]) / counts.sum(axis=1)
    deviation = np.sqrt(np.maximum(squares - (sums.sum(axis=1) / counts.sum(axis=1)) ** 2, 0))
    return np.asarray(np.abs(means[:, 0] - means[:, 1]) > SIGNIFICANT_Z * error * deviation + 1e-9)


def _stretch_bounds(gaps_s: Floats, load: Load) -> Ints:
    """It halves the requests again and again, and keeps a cut if it or any below it shows a change."""
    count, cuts = len(load), [np.array([0, len(load)])]
    is_cut_below = np.zeros(1, bool)
    for level in reversed(range(1, (count // LEAST_COMPARED).bit_length())):
        bounds = np.arange(2**level + 1) * count // 2**level
        is_cut = _differ(gaps_s, bounds, is_duration=True)
        for lengths in (load.prompt_tokens, load.output_tokens):
            is_cut |= _differ(lengths.astype(float), bounds, is_duration=False)
        if len(is_cut_below) > len(is_cut):
            is_cut |= is_cut_below.reshape(-1, 2).any(axis=1)
        cuts.append(bounds[1::2][is_cut])
        is_cut_below = is_cut
    return np.unique(np.concatenate(cuts))


def _turn_to_be_copied(load: Load) -> Ints:
    """A part of a copy takes whole conversations, whose later turns find the earlier ones in the cache."""
    users = -np.arange(1, len(load) + 1)
    if (prefixes := load.prefixes) is not None:
        has_own = prefixes.counts > prefixes.common
        users[has_own] = prefixes.hashes[(prefixes.first + prefixes.common)[has_own]]
    if (sessions := load.sessions) is not None:
        users = np.where(sessions.ids == NONE, users, sessions.ids - 2**40)
    turns = np.empty(len(load), np.int64)
    turns[np.argsort(mixed(users), kind="stable")] = np.arange(len(load))
    return turns


class Shape:
    def __init__(self, load: Load) -> None:
        """The load has a rate. It is taken to start again after a gap of the mean length."""
        self.load = load
        self.period_s = len(load) / load.rate_per_s()
        self._times_s = np.append(load.arrival_s, self.period_s) + APART_S * np.arange(len(load) + 1)
        self._bounds = _stretch_bounds(np.diff(self._times_s), load)

    @cached_property
    def _turns(self) -> Ints:
        return _turn_to_be_copied(self.load)

    def redrawn(self, seed: int) -> Load:
        """The same requests in the same stretches, with gaps that are drawn again from each stretch's own.

        Requests of one instant stay together. Drawing their gaps too would make far larger bursts of a coarse clock.
        """
        rng, counts = np.random.default_rng(seed), np.diff(self._bounds)
        firsts, gaps_s = self._bounds[:-1], np.diff(self._times_s)
        apart = np.flatnonzero(gaps_s > 2 * APART_S)
        bounds, drawn_s = np.searchsorted(apart, self._bounds), gaps_s.copy()
        each = np.diff(bounds)
        drawn_s[apart] = gaps_s[apart[np.repeat(bounds[:-1], each) + rng.integers(np.repeat(each, each))]]
        drawn_s *= np.repeat(np.add.reduceat(gaps_s, firsts) / np.add.reduceat(drawn_s, firsts), counts)
        return replace(self.load, arrival_s=np.cumsum(drawn_s) - drawn_s)

    def work_until(self, moments_s: Floats) -> Floats:
        """Without the chance within a stretch."""
        work = np.append(0, np.cumsum(work_of(self.load)))
        rounds, within_s = np.divmod(moments_s, self._times_s[-1])
        return np.asarray(
            rounds * work[-1] + np.interp(within_s, self._times_s[self._bounds], work[self._bounds])
        )

    def _stretch_at(self, moment_s: float) -> int:
        """Counted through all rounds of the trace."""
        turn, within_s = divmod(moment_s, self._times_s[-1])
        own = np.searchsorted(self._times_s[self._bounds[:-1]], within_s, side="right") - 1
        return int(turn * (len(self._bounds) - 1) + own)

    def between(self, start_s: float, end_s: float, copies: float) -> pd.DataFrame:
        """The `row`, `copy` and `arrival_s` of each request, of that many copies that are repeated without end."""
        stretches = np.arange(self._stretch_at(start_s), self._stretch_at(end_s) + 1)[:, None]
        rounds, own = np.divmod(stretches, len(self._bounds) - 1)
        first, last = self._bounds[own], self._bounds[own + 1]
        begins_s, length_s = self._times_s[first], self._times_s[last] - self._times_s[first]
        round_s = rounds * self._times_s[-1]
        low_s, high_s = (np.clip(each - round_s - begins_s, 0, length_s) for each in (start_s, end_s))
        numbers = np.arange(math.ceil(copies))[None, :]
        turned_s = np.where(numbers > 0, mixed(stretches * MOST_COPIES + numbers) / 2**60, 0) * length_s
        parts = []
        for moved_s in (turned_s, turned_s - length_s):  # the second is what is turned past the stretch's end
            lows, highs = (
                np.searchsorted(self._times_s, begins_s + each - moved_s - APART_S / 2)
                .clip(first, last)
                .ravel()
                for each in (low_s, high_s)
            )
            rows, counts = ranges(lows, highs - lows), highs - lows
            copy = np.repeat(rounds * MOST_COPIES + numbers, counts)
            arrival_s = self._times_s[rows] + np.repeat(round_s + moved_s, counts)
            part = pd.DataFrame({"row": rows, "copy": copy, "arrival_s": arrival_s})
            if copies % 1:  # the last copy is partial
                part = part[self._turns[rows] < np.round((copies - copy % MOST_COPIES) * len(self.load))]
            parts.append(part)
        return pd.concat(parts).sort_values("arrival_s", kind="stable")

    def with_sessions_in_step(self, part: pd.DataFrame, end_s: float) -> pd.DataFrame:
        """Each stretch turns a copy by its own amount. This moves a session's turns together, as far as they fit."""
        if not (sessions := self.load.sessions):
            return part
        rows = part["row"].to_numpy()
        moved_s = pd.Series(part["arrival_s"].to_numpy() - self._times_s[rows]).iloc[
            order := np.argsort(rows)
        ]
        first_s = moved_s.groupby([sessions.ids[rows][order], part["copy"].to_numpy()[order]]).transform(
            "first"
        )
        in_step_s = self._times_s[rows] + first_s.sort_index().to_numpy()
        may_move = (sessions.ids[rows] != NONE) & (in_step_s < end_s)
        part = part.assign(arrival_s=np.where(may_move, in_step_s, part["arrival_s"]))
        return part.sort_values("arrival_s", kind="stable")
