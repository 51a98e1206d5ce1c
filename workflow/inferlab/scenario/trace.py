"""The requests that a cell or a search replays."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from inferlab.formats.outages import without_outages
from inferlab.formats.request_logs import trace_of_log
from inferlab.formats.settings import FileLayout
from inferlab.formats.trace_window import WindowReader, empty_window
from inferlab.formats.traces import read_trace
from inferlab.scenario.drawn import session_trace, synthetic_trace
from inferlab.scenario.traffic import Traffic

Source: TypeAlias = str | pd.DataFrame | None
"""A file, its rows, or nothing for synthetic traffic."""


def capped(trace: pd.DataFrame, limit: int) -> pd.DataFrame:
    total = trace["prompt_tokens"] + trace["output_tokens"]
    output = (trace["output_tokens"] / total * limit).round().clip(1, limit - 1).where(total > limit)
    return trace.assign(
        output_tokens=output.fillna(trace["output_tokens"]).astype("int64"),
        prompt_tokens=(limit - output).fillna(trace["prompt_tokens"]).astype("int64"),
    )


def _with_longer_histories(trace: pd.DataFrame, own_outputs: pd.Series) -> pd.DataFrame:
    """A turn that carries the answers before it grows with them."""
    sessions, prompts = trace["session"], trace["prompt_tokens"]
    carries = prompts >= (prompts + own_outputs).groupby(sessions).shift()
    added = (trace["output_tokens"] - own_outputs).groupby(sessions).shift().where(carries, 0)
    history = added.groupby([sessions, (~carries).groupby(sessions).cumsum()]).cumsum()
    return trace.assign(prompt_tokens=prompts + history.fillna(0).astype("int64"))


def resized(trace: pd.DataFrame, traffic: Traffic) -> pd.DataFrame:
    """What is added to a prompt is new text, so its cached prefix stays as it is."""
    own_outputs = trace["output_tokens"]
    for name, scale in (("prompt_tokens", traffic.prompt_scale), ("output_tokens", traffic.output_scale)):
        if scale != 1:
            trace = trace.assign(**{name: np.ceil(trace[name] * scale).astype("int64")})
    if traffic.output_scale != 1 and "session" in trace and trace["session"].count():
        trace = _with_longer_histories(trace, own_outputs)
    return capped(trace, traffic.cap_tokens) if traffic.cap_tokens else trace


def _whole(
    source: Source,
    traffic: Traffic,
    log_loads: Sequence[str] | None,
    keep_positions: bool,
    log_model: str | None,
) -> pd.DataFrame:
    if source is None:
        if traffic.sessions:
            return session_trace(traffic.drawn(), traffic.sessions, traffic.daily)
        return synthetic_trace(traffic.drawn(), traffic.daily)
    if isinstance(source, str) and log_loads is not None:
        trace = trace_of_log(source, traffic.load, log_loads, traffic.layout, log_model)
        trace = trace.assign(arrival_s=trace["arrival_s"] - trace["arrival_s"].iloc[0])
        return trace if traffic.window_s else without_outages(trace)
    if isinstance(source, str) and traffic.window_s:
        reader = WindowReader(Path(source), traffic.load, traffic.layout or FileLayout())
        if reader.can_read():
            return reader.read(traffic.window_s)
    return read_trace(source, traffic.load, traffic.layout, keep_positions)


def name_of(source: Source) -> str:
    return "the DataFrame" if isinstance(source, pd.DataFrame) else source or "the synthetic trace"


def prepare_trace(
    source: Source,
    traffic: Traffic,
    log_loads: Sequence[str] | None = None,
    keep_positions: bool = False,
    log_model: str | None = None,
) -> pd.DataFrame:
    """Before any requests are added to it.

    `log_loads` is given for a log that timings are fitted to, which is read as the fit reads it, with
    `log_model` as its default model.
    """
    trace = whole = _whole(source, traffic, log_loads, keep_positions, log_model)
    if traffic.window_s:
        trace = trace[trace["arrival_s"].between(*traffic.window_s, inclusive="left")]
        if trace.empty:
            raise empty_window(name_of(source), traffic.window_s, whole["arrival_s"].max())
        trace = trace if keep_positions else trace.reset_index(drop=True)
    trace = resized(trace, traffic)
    if (first_s := trace["arrival_s"].iloc[0]) or traffic.rate_scale != 1:
        trace = trace.assign(arrival_s=(trace["arrival_s"] - first_s) / traffic.rate_scale)
        trace = trace.assign(think_s=trace["think_s"] / traffic.rate_scale) if "think_s" in trace else trace
    offered = ["arrival_s", "prompt_tokens", "output_tokens"]
    # What was measured under one load says nothing about another. `load` names a closed loop by its level.
    is_same_loop = traffic.concurrency is None or traffic.load == f"level-{traffic.concurrency}"
    if (
        is_same_loop
        and not traffic.is_lasting()
        and (trace is whole or trace[offered].equals(whole[offered]))
    ):
        return trace
    return trace.assign(measured_ttft_s=np.nan, measured_e2e_s=np.nan)
