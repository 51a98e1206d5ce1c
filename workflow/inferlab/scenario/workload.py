"""The requests that a cell or a search replays."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from inferlab.formats.request_logs import trace_of_log
from inferlab.formats.settings import FileLayout
from inferlab.formats.trace_window import WindowReader, empty_window
from inferlab.formats.traces import TRACE, read_trace
from inferlab.records.tables import as_frame
from inferlab.scenario.settings import Synthetic, Workload


def synthetic_trace(settings: Synthetic) -> pd.DataFrame:
    rng = np.random.default_rng(settings.seed)
    count, variance = settings.requests, settings.burstiness**2
    gaps = rng.gamma(1 / variance, variance, count) if variance else np.ones(count)
    gaps[0] = 0
    # Stretched to the rate that was asked for, which a short draw would miss by far.
    arrivals = np.cumsum(gaps) / (gaps.sum() or 1) * (count - 1) / settings.rate_per_s
    lengths = {
        name: np.rint(getattr(settings, name) * (1 + settings.spread * rng.uniform(-1, 1, count))).clip(1)
        for name in ("prompt_tokens", "output_tokens")
    }
    return as_frame(pd.DataFrame({"arrival_s": arrivals} | lengths), TRACE)


def capped(trace: pd.DataFrame, limit: int) -> pd.DataFrame:
    total = trace["prompt_tokens"] + trace["output_tokens"]
    output = (trace["output_tokens"] / total * limit).round().clip(1, limit - 1).where(total > limit)
    return trace.assign(
        output_tokens=output.fillna(trace["output_tokens"]).astype("int64"),
        prompt_tokens=(limit - output).fillna(trace["prompt_tokens"]).astype("int64"),
    )


def _lengthened(trace: pd.DataFrame, settings: Workload) -> pd.DataFrame:
    """What is added to a prompt is new text, so its cached prefix stays as it is."""
    for name, scale in (("prompt_tokens", settings.prompt_scale), ("output_tokens", settings.output_scale)):
        trace = trace.assign(**{name: np.ceil(trace[name] * scale).astype("int64")})
    return trace


def prepare_trace(
    path: str | None,
    settings: Workload,
    concurrency: int | None = None,
    log_loads: Sequence[str] | None = None,
) -> pd.DataFrame:
    """`log_loads` is given for a log that timings are fitted to, which loses the rows that the fit left out."""
    if not path:
        whole = synthetic_trace(settings.synthetic)
    elif log_loads is not None:
        whole = trace_of_log(path, settings.load, log_loads, settings.layout)
    elif settings.window_s:
        whole = WindowReader(Path(path), settings.load, settings.layout or FileLayout()).read(
            settings.window_s
        )
    else:
        whole = read_trace(path, settings.load, settings.layout)
    trace = whole
    if settings.window_s:
        trace = trace[trace["arrival_s"].between(*settings.window_s, inclusive="left")].reset_index(drop=True)
        if trace.empty:
            raise empty_window(path or "the synthetic trace", settings.window_s, whole["arrival_s"].max())
    trace = _lengthened(trace, settings)
    if settings.cap_tokens:
        trace = capped(trace, settings.cap_tokens)
    trace = trace.assign(arrival_s=(trace["arrival_s"] - trace["arrival_s"].min()) / settings.rate_scale)
    offered = ["arrival_s", "prompt_tokens", "output_tokens"]
    # What was measured under one load says nothing about another. `load` names a closed loop by its level.
    is_same_loop = concurrency is None or settings.load == f"level-{concurrency}"
    if is_same_loop and trace[offered].equals(whole[offered]):
        return trace
    return trace.assign(measured_ttft_s=np.nan, measured_e2e_s=np.nan)
