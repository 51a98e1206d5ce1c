"""Stretches in which a text repeats itself, exactly or with changes. Whether one is a loop is decided in `loops`."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from inferlab.studies.sampling.units import Units

PHRASE_WORDS = 2.5
# What a word adds to a stretch's gain, if it...
REPEATED = 1.0  # ends a phrase that comes twice
FIRST_TURN = -0.75  # is in the turn that the others repeat
SEAM = 0.5  # leads from a change into a repeated phrase
CHANGE = -2.0  # is in no repeated phrase
CHANGE_IN_DATA = -100.0  # is a new cell or name, and so makes a new row
COUNTING = -1.0  # is a number that counts up
COPIED = 0.3  # copies earlier prose up to the end, however much lies between the two
MOST_DATA = 0.3  # of a stretch that varies


class Repeat(NamedTuple):
    """In units, from the start of its first turn."""

    start: int
    end: int
    period: int
    gain_words: float
    """What is repeated, less the costs of what is not."""
    is_exact: bool
    counts_up: bool

    @property
    def turns(self) -> float:
        return (self.end - self.start) / self.period


class Phrases(NamedTuple):
    """For the phrase that ends at each unit: where else it ends, at the nearest."""

    before: NDArray[np.int64]
    """-1 if nowhere."""
    after: NDArray[np.int64]
    """Past the last unit if nowhere."""
    is_change: NDArray[np.bool_]
    """Whether the unit is in no phrase that comes twice."""


def _phrases(units: Units) -> Phrases:
    count, said = len(units.ids), units.sizes.cumsum()
    firsts = (said - units.sizes).searchsorted(said - PHRASE_WORDS + 1e-6).clip(1) - 1
    packed, width = units.ids.tobytes(), units.ids.itemsize
    last_at, earlier = dict[bytes, int](), []
    for place, first in enumerate((firsts * width).tolist()):
        phrase = packed[first : (place + 1) * width]
        earlier.append(last_at.get(phrase, -1))
        last_at[phrase] = place
    before, after = np.array(earlier), np.full(count, count)
    (again,) = (before >= 0).nonzero()
    after[before[again]] = again
    # Phrases overlap, so a unit is in a repeated one if the next of those to end has begun by then.
    repeated_from = np.where((before >= 0) | (after < count), firsts, count)
    is_change = np.minimum.accumulate(repeated_from[::-1])[::-1] > np.arange(count)
    return Phrases(before, after, is_change)


def _varying(units: Units, phrases: Phrases, start: int, end: int) -> Iterator[Repeat]:
    """The stretch of prose up to `end` that gains most. Data has few phrases, so it must repeat exactly."""
    span = slice(start, end)
    is_data, after = units.is_data[span], phrases.after[span]
    comes_again = after < end
    counts_up = comes_again & (units.counters[span] != units.counters.take(after, mode="clip"))
    # Turns are alike, so the last is charged in place of the first. Then no gain depends on the start.
    gains = np.where(comes_again, REPEATED, np.where(phrases.before[span] >= 0, FIRST_TURN, SEAM))
    gains[is_data] = gains[is_data].clip(max=0)
    gains = np.where(phrases.is_change[span], np.where(is_data, CHANGE_IN_DATA, CHANGE), gains)
    gains[counts_up] = COUNTING
    totals = (gains * units.sizes[span])[::-1].cumsum()
    length = int(totals.argmax()) + 1
    gain, first = totals[length - 1], end - length
    if gain <= 0 or is_data[-length:].mean() > MOST_DATA:
        return
    if len(places := first + comes_again[-length:].nonzero()[0]):
        period = int(np.median(phrases.after[places] - places))
        yield Repeat(first, end, period, gain, is_exact=False, counts_up=counts_up[-length:].any())


def _exact(units: Units, start: int, anchor: int) -> Iterator[Repeat]:
    """The cycle up to `anchor` that gains most, followed on to its end."""
    backwards = units.ids[start:anchor][::-1].tolist()
    # Knuth, Morris and Pratt's failure function: how much of each ending is a repeat.
    repeated, matched = [0], 0
    for unit in backwards[1:]:
        while matched and unit != backwards[matched]:
            matched = repeated[matched - 1]
        matched += unit == backwards[matched]
        repeated.append(matched)
    periods = np.arange(1, len(repeated) + 1) - repeated
    gains = REPEATED * np.array(repeated) + FIRST_TURN * periods
    if gains[best := int(gains.argmax())] <= 0:
        return
    first, period, end = anchor - best - 1, int(periods[best]), anchor
    while end < len(units.ids) and units.ids[end] == units.ids[end - period]:
        end += 1
    second = first + period
    counts_up = units.counters[second:end] != units.counters[first : end - period]
    gain = (np.where(counts_up, COUNTING, REPEATED) * units.sizes[second:end]).sum()
    gain += FIRST_TURN * units.sizes[first:second].sum()
    yield Repeat(first, end, period, gain, is_exact=True, counts_up=counts_up.any())


def _copy_at_the_end(units: Units, phrases: Phrases) -> Iterator[Repeat]:
    """A long cycle whose second turn has only begun. Code is often written out twice, so it must be prose."""
    count = len(units.ids)
    period = count - 1 - int(phrases.before[-1])
    is_same = np.append(False, units.ids[period:] == units.ids[:-period])
    length = int(is_same[::-1].argmin())
    copy = slice(count - length, count)
    if length and units.is_data[copy].mean() <= MOST_DATA and not units.counters[copy].any():
        gain = COPIED * units.sizes[copy].sum()
        yield Repeat(copy.start - period, count, period, gain, is_exact=True, counts_up=False)


def _stretches(gains: NDArray[np.float64], least_units: float) -> list[tuple[int, int]]:
    """Each from where the running gain turns positive to its peak. They do not overlap."""
    totals = gains.cumsum()
    credit = totals - np.minimum.accumulate(totals.clip(max=0))
    edges = np.diff(credit > 0, prepend=False, append=False).nonzero()[0].reshape(-1, 2)
    long = edges[edges[:, 1] - edges[:, 0] >= least_units].tolist()
    return [(start, start + int(credit[start:end].argmax()) + 1) for start, end in long]


def _with_first_turn(start: int, end: int) -> int:
    """How far back a first turn can begin. Looking no further keeps the time linear."""
    return max(0, end - 3 * (end - start))


def repeats(units: Units, least_units: float) -> Iterator[Repeat]:
    """Those at the end of the text, and those within it that repeat `least_units` or more. They may overlap."""
    phrases, count = _phrases(units), len(units.ids)
    is_old = phrases.before >= 0
    if not is_old.any():
        return
    if is_old[-1]:
        yield from _exact(units, _with_first_turn(count - int(is_old[::-1].argmin()), count), count)
        yield from _copy_at_the_end(units, phrases)
    yield from _varying(units, phrases, 0, count)
    for start, end in _stretches(np.where(is_old, 1.0, -count), least_units):
        # Old phrases may go on after a cycle, so look from their middle too.
        for anchor in (end, (start + end) // 2):
            yield from _exact(units, _with_first_turn(start, anchor), anchor)
    gains = np.where(is_old, REPEATED, np.where(phrases.is_change, CHANGE, SEAM))
    for start, end in _stretches(gains * units.sizes, least_units):
        yield from _varying(units, phrases, _with_first_turn(start, end), end)
