"""A scenario's traffic: as it was given, or as lasting traffic at any rate."""

import math
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from inferlab.errors import InputError
from inferlab.scenario.drawn import mean_gap_s, session_trace, synthetic_trace
from inferlab.scenario.shape import APART_S, MOST_COPIES, Shape
from inferlab.scenario.trace import Source, name_of, resized
from inferlab.scenario.traffic import MOST_DRAWN, SessionShape, Traffic
from inferlab.serving.arrays import Floats
from inferlab.serving.load import UNKNOWN, Load
from inferlab.serving.sessions import NONE

# A request's time in a server is not known beforehand, so it is taken as that of a slow one.
LIFETIME_S, LIFETIME_A_TOKEN_S = 5, 0.05
# In lifetimes: the least that traffic lasts, a stretch of it, and what runs before a stretch and is not counted.
STEADY, STRETCH, WARM_UP = 20, 8, 2
SCREENED_STRETCH, SCREENED_WARM_UP = 3, 1
# In times from one of a user's messages to the next: the longest session for each of its turns, and a warm-up.
LONGEST_SESSION, SESSION_WARM_UP = 3, 4
LEAST_REQUESTS, LEAST_DRAWN = 2000, 10_000
NEARLY_IDLE = 0.1  # of the mean work
MOST_REQUESTS, MOST_IN_ONE_STRETCH = 500_000, 2_000_000


class Offered(NamedTuple):
    load: Load
    rate_per_s: float
    """NaN for requests that all arrive at one instant."""
    duration_s: float
    """Of the trace, before it was repeated or cut to stretches."""
    note: str | None = None
    """How the load was made from the trace, as a clause."""
    is_whole: bool = True
    """Or else it is a screen, which can only suggest an answer."""


class Demand:
    def __init__(self, load: Load, traffic: Traffic, name: str, is_drawn: bool = False) -> None:
        """`load` is the prepared trace. Where it `is_drawn`, any amount of it can be."""
        self.load, self.traffic, self.name, self.is_drawn = load, traffic, name, is_drawn
        self.least_drawn = max(LEAST_DRAWN, len(load))
        self._seed = traffic.drawn().seed
        self._sessions = traffic.sessions if is_drawn else None
        self.at_rate = lru_cache(maxsize=2)(self._at_rate)

    @classmethod
    def of(cls, trace: pd.DataFrame, traffic: Traffic, source: Source) -> "Demand":
        """`trace` was prepared from `source`."""
        return cls(Load.of(trace), traffic, name_of(source), is_drawn=source is None and not traffic.daily)

    def __reduce__(self) -> tuple[type["Demand"], tuple[Load, Traffic, str, bool]]:
        return type(self), (self.load, self.traffic, self.name, self.is_drawn)

    def stated(self) -> Offered:
        if not self.traffic.is_lasting():
            return Offered(self.load, self.load.rate_per_s(), float(self.load.arrival_s[-1]))
        return self.at_rate(
            self.traffic.rate_per_s or (self.traffic.traffic_scale or 1) * self.own_rate_per_s()
        )

    def own_rate_per_s(self) -> float:
        if self._sessions:  # the last sessions trail off
            return self.traffic.drawn().rate_per_s * self.traffic.rate_scale
        if math.isnan(rate := self.load.rate_per_s()):
            raise InputError(
                f"All requests of {self.name} arrive at one instant, so it has no rate to scale. Give it arrival "
                "times, give typical lengths in its place (prompt_tokens and output_tokens), or replay it with "
                "`concurrency`."
            )
        return rate

    @cached_property
    def _lifetime_s(self) -> float:
        """Of the request that a running sequence most likely belongs to."""
        outputs = self.load.output_tokens.clip(max=np.quantile(self.load.output_tokens, 0.999)).astype(float)
        return float(LIFETIME_S + LIFETIME_A_TOKEN_S * (outputs**2).sum() / max(outputs.sum(), 1))

    @cached_property
    def _shape(self) -> Shape:
        self.own_rate_per_s()
        return Shape(self.load)

    def _drawn_at(self, rate: float) -> Shape:
        """In a few sizes only, so that neighbouring rates get the same draw."""
        needed = min(rate * STEADY * self._lifetime_s, MOST_REQUESTS) / self.least_drawn
        requests = self.least_drawn * 2 ** max(0, math.ceil(math.log2(needed)))
        drawn = self.traffic.drawn().model_copy(update={"requests": requests, "rate_per_s": rate})
        return Shape(Load.of(resized(synthetic_trace(drawn), self.traffic)))

    def redrawn(self, rate: float, seed: int) -> "Demand":
        """Other traffic that could as well have been the trace."""
        if self._sessions:
            other = self.with_more_drawn(1)
            other._seed = self._seed + seed
            return other
        shape = self._drawn_at(rate) if self.is_drawn else self._shape
        return type(self)(shape.redrawn(seed), self.traffic, self.name)

    def with_more_drawn(self, times: int) -> "Demand":
        more = Demand(self.load, self.traffic, self.name, self.is_drawn)
        more.least_drawn = times * self.least_drawn
        return more

    def _steady_sessions(self, shape: SessionShape, rate: float, screened: int | None) -> Offered:
        """A stretch of sessions that have been coming for long. Those under way find their history cached, once."""
        drawn = self.traffic.drawn()
        gap_s = mean_gap_s(drawn, shape)
        warm_up_s = WARM_UP * self._lifetime_s + SESSION_WARM_UP * gap_s
        counted = min(max(self.least_drawn, rate * STEADY * self._lifetime_s), MOST_REQUESTS)
        is_screen = screened is not None and 3 * screened < counted
        counted_s = (screened if screened and is_screen else counted) / rate
        begin_s = LONGEST_SESSION * shape.turns * gap_s
        end_s = begin_s + warm_up_s + counted_s + WARM_UP * self._lifetime_s
        if rate * end_s > MOST_DRAWN:
            raise InputError(
                f"At {rate:g} requests per second, sessions of {shape.turns * gap_s:,.0f} s would take more requests "
                f"than the limit of {MOST_DRAWN:,} to reach a steady state. Lower the rate, the turns or think_s."
            )
        changes = {"requests": math.ceil(rate * end_s), "rate_per_s": rate, "seed": self._seed}
        whole = Load.of(resized(session_trace(drawn.model_copy(update=changes), shape), self.traffic))
        load = whole.take(rows := np.flatnonzero((whole.arrival_s >= begin_s) & (whole.arrival_s < end_s)))
        assert whole.sessions and load.sessions
        before = whole.sessions.earlier_turns()[rows]
        is_under_way = (before != NONE) & (load.sessions.earlier_turns() == NONE)
        history = np.where(is_under_way, whole.prompt_tokens[before] + whole.output_tokens[before], UNKNOWN)
        arrival_s = load.arrival_s - begin_s
        is_counted = (arrival_s >= warm_up_s) & (arrival_s < warm_up_s + counted_s)
        load = replace(load, arrival_s=arrival_s, cached_tokens=history, counted=is_counted)
        return Offered(load, rate, counted_s, None, not is_screen)

    def _at_rate(self, rate: float, screened: int | None = None) -> Offered:
        """With `screened`, about that many requests, where that is far fewer than the whole."""
        if self._sessions:
            return self._steady_sessions(self._sessions, rate, screened)
        shape = self._drawn_at(rate) if self.is_drawn else self._shape
        factor = round(rate / shape.load.rate_per_s(), 9)
        if factor > MOST_COPIES:
            raise InputError(
                f"{rate:g} requests per second are over a million times the {shape.load.rate_per_s():.3g} of "
                f"{self.name}, which is the limit. Check the unit of its times."
            )
        # Less traffic is the same requests on a slower clock. Leaving some out would lose their prefix hits.
        copies, slowed = max(factor, 1), max(1 / factor, 1)
        lifetime_s, duration_s = self._lifetime_s / slowed, float(shape.load.arrival_s[-1]) * slowed
        rounds = math.ceil(
            max(STEADY * lifetime_s / shape.period_s, LEAST_REQUESTS / copies / len(shape.load))
        )
        span_s, own_rate = rounds * shape.period_s, rate * slowed
        notes = [f"the trace has {copies:,.4g} times its requests over the same time"] if copies > 1 else []
        if rounds > 1:
            notes.append(f"the trace is repeated {rounds:,} times, to reach a steady state")

        is_screen = screened is not None and 3 * screened < min(own_rate * span_s, MOST_REQUESTS)
        most = screened if screened and is_screen else MOST_REQUESTS
        if own_rate * span_s > most:
            lifetime_s = min(lifetime_s, MOST_IN_ONE_STRETCH / own_rate / (STRETCH + 2 * WARM_UP))
            # Slow traffic needs its warm-up counted in requests.
            lifetime_s = max(lifetime_s, min(LEAST_REQUESTS, most) / STEADY / own_rate)
            lifetimes = (SCREENED_STRETCH, SCREENED_WARM_UP) if is_screen else (STRETCH, WARM_UP)
            length_s, warm_up_s = (each * lifetime_s for each in lifetimes)
            share = most / own_rate / span_s * length_s / (length_s + warm_up_s)
            starts_s, share = _starts_s(shape, span_s, length_s, share, is_screen)
            if share * own_rate * span_s > MOST_DRAWN:
                raise InputError(
                    f"At {rate:g} requests per second, the bursts of {self.name} would have more requests than the "
                    f"limit of {MOST_DRAWN:,}. Lower the rate, or choose a part of the trace with window_s."
                )
            notes.append(
                f"the full trace would be {own_rate * span_s:,.0f} requests, so it is replayed in sampled windows of "
                f"{length_s * slowed:,.0f} s: {len(starts_s)} in all, including the busiest"
            )
        elif rounds == 1 and copies == 1 and not self.is_drawn:
            return Offered(replace(shape.load, arrival_s=shape.load.arrival_s * slowed), rate, duration_s)
        else:
            is_cut_short = rounds > 1 or self.is_drawn
            starts_s, length_s = np.zeros(1), span_s + APART_S * rounds * len(shape.load)
            warm_up_s = span_s * WARM_UP / STEADY if is_cut_short else 0
        load = joined(shape, starts_s, length_s, warm_up_s, copies)
        load = replace(load, arrival_s=load.arrival_s * slowed)
        return Offered(load, rate, duration_s, "; ".join(notes) or None, not is_screen)


def _starts_s(
    shape: Shape, span_s: float, length_s: float, share: float, is_screen: bool
) -> tuple[Floats, float]:
    """Of stretches from the quietest to the busiest that hold about that share of the work, and their true share.

    Each is the busiest of those that it stands for, or in a screen the middle one.
    """
    bounds_s = np.arange(max(1, round(span_s / length_s)) + 1, dtype=float) * length_s
    work = np.diff(shape.work_until(bounds_s))
    by_work = np.argsort(work, kind="stable")[np.sort(work) >= NEARLY_IDLE * work.mean()]
    strata = np.array_split(by_work, np.clip(int(share * len(by_work)), 1, len(by_work)))
    chosen = np.sort([each[len(each) // 2 if is_screen else -1] for each in strata])
    return bounds_s[chosen], float(work[chosen].sum() / (work.sum() or 1))


def joined(shape: Shape, starts_s: Floats, length_s: float, warm_up_s: float, copies: float) -> Load:
    """One stretch after the other, each with its warm-up, and the last with as much after it."""
    parts = []
    for place, start_s in enumerate(starts_s):
        end_s = start_s + length_s
        part = shape.between(start_s - warm_up_s, end_s + warm_up_s * (place == len(starts_s) - 1), copies)
        part = shape.with_sessions_in_step(part, end_s + warm_up_s * (place == len(starts_s) - 1))
        part["counted"] = part["arrival_s"].between(start_s - APART_S / 2, end_s - APART_S / 2)
        part["arrival_s"] += place * (length_s + warm_up_s) + warm_up_s - start_s
        parts.append(part)
    every = pd.concat(parts)
    load = shape.load.take(every["row"].to_numpy(), every["copy"].to_numpy())
    arrival_s = np.maximum.accumulate(every["arrival_s"].to_numpy().clip(0))
    return replace(load, arrival_s=arrival_s, counted=every["counted"].to_numpy() if warm_up_s else None)
