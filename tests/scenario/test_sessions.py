"""Sessions that are drawn, and more or less traffic of sessions."""

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from inferlab.scenario.drawn import session_trace
from inferlab.scenario.shape import Shape
from inferlab.scenario.traffic import SessionShape, Synthetic, Traffic
from inferlab.search.evaluate import evaluate
from inferlab.serving.load import Load
from scenarios import LINEAR, scenario_of

LENGTHS = {"prompt_tokens": 100, "output_tokens": 200}
CHAT = {"turns": 5, "think_s": 10, "system_tokens": 1000}


def test_an_agents_turn_is_a_loop_of_calls_and_then_an_answer():
    shape = SessionShape(
        turns=2, tool_calls=3, tool_s=0.5, think_s=30, tool_call_tokens=20, system_tokens=700
    )
    trace = session_trace(Synthetic(requests=40_000, spread=0, **LENGTHS), shape)
    by_session = trace.groupby("session")
    new = (
        trace["prompt_tokens"]
        - (trace["prompt_tokens"] + trace["output_tokens"]).groupby(trace["session"]).shift()
    )
    after_a_call = by_session["output_tokens"].shift() == 20
    assert by_session.size().mean() == pytest.approx(8, rel=0.02)
    assert set(by_session["prompt_tokens"].first()) == {800} and set(by_session["output_tokens"].last()) == {
        200
    }
    assert set(new[after_a_call]) == {500} and set(new[~after_a_call].dropna()) == {100}
    assert trace["think_s"].groupby(after_a_call).mean().tolist() == pytest.approx([30, 0.5], rel=0.05)


def test_lasting_sessions_come_at_their_rate_and_find_their_history_from_the_start():
    requests = evaluate(scenario_of(LINEAR, sessions=CHAT, rate_per_s=8, **LENGTHS)).requests
    counts = np.histogram(requests["arrival_s"], 5)[0]
    assert len(requests) / np.ptp(requests["arrival_s"]) == pytest.approx(8, rel=0.05)
    assert counts[:4].max() < 1.15 * counts[:4].min()
    computed = requests["prompt_tokens"] - requests["prefix_hit_tokens"]
    assert computed.max() <= 150 + 16 and computed.mean() == pytest.approx(108, rel=0.05)


def test_users_in_a_closed_loop_think_between_their_turns():
    """Little's law: each user's time is that of their requests and their thinking."""
    scenario = scenario_of(LINEAR, sessions=CHAT, concurrency=20, **LENGTHS)
    requests, think_s = evaluate(scenario).requests, np.nan_to_num(scenario.offered.load.sessions.think_s)
    middle_s = requests["arrival_s"].median()
    is_early = requests["arrival_s"] < middle_s
    assert (requests["e2e_s"] + think_s)[is_early].sum() / middle_s == pytest.approx(20, rel=0.07)


@pytest.mark.parametrize("waits", [True, False])
@pytest.mark.parametrize("scale", [0.5, 2.5])
def test_more_or_less_of_a_trace_keeps_its_sessions_whole(waits, scale):
    trace = session_trace(Synthetic(requests=3000, **LENGTHS), SessionShape(**CHAT))
    trace = trace if waits else trace.assign(think_s=np.nan)
    own, scaled = (
        evaluate(scenario_of(LINEAR, trace, **keys)).requests for keys in ({}, {"traffic_scale": scale})
    )
    assert len(scaled) == pytest.approx(max(1, scale) * len(own), rel=0.01)
    computed = [(each["prompt_tokens"] - each["prefix_hit_tokens"]).mean() for each in (own, scaled)]
    assert computed[1] == pytest.approx(computed[0], rel=0.1)


def test_redrawn_traffic_keeps_the_bursts_of_a_coarse_clock():
    arrival_s = np.floor(np.random.default_rng(0).exponential(0.3, 5000).cumsum() / 3) * 3
    redrawn = Shape(Load.of(pd.DataFrame({"arrival_s": arrival_s, **LENGTHS}))).redrawn(1)
    bursts = [np.unique(each.round(1), return_counts=True)[1] for each in (arrival_s, redrawn.arrival_s)]
    assert bursts[1].std() == pytest.approx(bursts[0].std(), rel=0.05)


@pytest.mark.parametrize("keys", [{}, {"trace": "monday.csv"}])
def test_sessions_need_typical_lengths(keys):
    with pytest.raises(ValidationError, match="give prompt_tokens and output_tokens with them"):
        Traffic(sessions=CHAT, **keys)
