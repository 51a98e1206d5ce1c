"""Seeded traffic, for those who have no trace."""

import math

import numpy as np
import pandas as pd
import pyarrow as pa

from inferlab.scenario.traffic import Daily, SessionShape, Synthetic
from inferlab.serving.arrays import Floats, Ints, ranges
from inferlab.serving.sessions import usual_answer_s

DAILY_POINTS = 10_001


def _arrivals_s(rng: np.random.Generator, count: int, rate_per_s: float, burstiness: float) -> Floats:
    variance = burstiness**2
    gaps = rng.gamma(1 / variance, variance, count) if variance else np.ones(count)
    gaps[0] = 0
    # Stretched to the rate that was asked for, which a short draw would miss by far.
    return np.asarray(np.cumsum(gaps) / (gaps.sum() or 1) * (count - 1) / rate_per_s)


def _over_the_day(even_s: Floats, daily: Daily | None) -> Floats:
    """The same arrivals on a clock that runs fast at the peak and slowly in the trough."""
    if not daily:
        return even_s
    hours = np.linspace(0, daily.hours, DAILY_POINTS)
    peak_hour = daily.hours / 2 if daily.peak_hour is None else daily.peak_hour
    turn, swing = 2 * np.pi / daily.hours, daily.peak_per_s / daily.mean_per_s() - 1
    even_hours = hours + swing / turn * (np.sin(turn * (hours - peak_hour)) + np.sin(turn * peak_hour))
    return np.asarray(3600 * np.interp(even_s / 3600, even_hours, hours))


def _around(rng: np.random.Generator, means: float | Ints, spread: float, count: int) -> Ints:
    return np.asarray(np.rint(means * (1 + spread * rng.uniform(-1, 1, count))).clip(1).astype(np.int64))


def synthetic_trace(settings: Synthetic, daily: Daily | None = None) -> pd.DataFrame:
    rng, count = np.random.default_rng(settings.seed), settings.requests
    arrival_s = _over_the_day(_arrivals_s(rng, count, settings.rate_per_s, settings.burstiness), daily)
    lengths = {
        name: _around(rng, getattr(settings, name), settings.spread, count)
        for name in ("prompt_tokens", "output_tokens")
    }
    return pd.DataFrame({"arrival_s": arrival_s} | lengths, copy=False)


def mean_gap_s(settings: Synthetic, shape: SessionShape) -> float:
    """From one of a user's messages to the next."""
    calls_s = shape.tool_calls * (shape.tool_s + usual_answer_s(shape.tool_call_tokens))
    return float(calls_s + usual_answer_s(settings.output_tokens) + shape.think_s)


def session_trace(settings: Synthetic, shape: SessionShape, daily: Daily | None = None) -> pd.DataFrame:
    """Whole sessions with about that many requests, which start at the rate that gives the requests theirs."""
    rng, spread = np.random.default_rng(settings.seed), settings.spread
    count = math.ceil(settings.requests / shape.requests())
    turns = _around(rng, shape.turns, spread, count)
    in_turn = 1 + rng.poisson(shape.tool_calls, turns.sum())
    sessions = np.repeat(np.repeat(np.arange(count), turns), in_turn)
    calls_before = ranges(np.zeros_like(in_turn), in_turn)
    is_users, is_call = calls_before == 0, calls_before + 1 < np.repeat(in_turn, in_turn)
    is_first, rows = np.diff(sessions, prepend=-1) > 0, len(sessions)
    new = _around(rng, np.where(is_users, settings.prompt_tokens, shape.tool_result_tokens), spread, rows)
    outputs = _around(rng, np.where(is_call, shape.tool_call_tokens, settings.output_tokens), spread, rows)
    think_s = rng.exponential(np.where(is_users, shape.think_s, shape.tool_s))
    starts_s = _arrivals_s(rng, count, settings.rate_per_s * count / rows, settings.burstiness)

    def so_far(values: Floats | Ints) -> pd.Series:
        return pd.Series(values).groupby(sessions).cumsum()

    gaps_s = np.where(is_first, 0, think_s + np.roll(usual_answer_s(outputs), 1))
    trace = pd.DataFrame(
        {
            "arrival_s": _over_the_day(starts_s, daily)[sessions] + so_far(gaps_s),
            "prompt_tokens": shape.system_tokens + so_far(new + outputs) - outputs,
            "output_tokens": outputs,
            "session": sessions,
            "think_s": np.where(is_first, np.nan, think_s),
        }
    )
    if shape.system_tokens:  # one span, which each first turn names and the later ones inherit
        offsets = np.append(0, np.cumsum(is_first)).astype(np.int32)
        hashes = pa.ListArray.from_arrays(offsets, np.zeros(count, np.int64), mask=pa.array(~is_first))
        trace["prefix_hashes"] = pd.arrays.ArrowExtensionArray(hashes)
        trace["prefix_span_tokens"] = shape.system_tokens
    return trace.sort_values("arrival_s", kind="stable", ignore_index=True)
