"""One table of timings under the predictors, and whole steps under the cost model."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from inferlab.report.figures import COLOURS, diagonal, error_bars, log_axes, panels
from inferlab.studies.predictor.settings import CANDIDATE_NAMES

COLOUR = dict(zip(CANDIDATE_NAMES, COLOURS, strict=True))


def _against_measured(axes: Any, held_out: pd.DataFrame) -> None:
    for candidate, rows in held_out.groupby("candidate"):
        if candidate in ("rf_single", "structured_single"):
            axes.scatter(rows["measured_ms"], rows["predicted_ms"], s=9, alpha=0.7, color=COLOUR[candidate])
    diagonal(axes, held_out["measured_ms"])
    axes.set(
        title="Held-out contexts: structured fit and forest", xlabel="Measured (ms)", ylabel="Predicted (ms)"
    )
    log_axes(axes)


def _error_plane(axes: Any, rows: pd.DataFrame) -> None:
    limit = max(5, rows["error"].abs().quantile(0.98))
    place = rows["prefill_chunk_size"], rows["kv_cache_size"]
    size = 60 if len(rows) < 200 else 14
    dots = axes.scatter(
        *place, c=rows["error"], s=size, cmap="RdBu_r", vmin=-limit, vmax=limit, ec="0.6", lw=0.3
    )
    axes.figure.colorbar(dots, ax=axes, label="Error (%)")
    axes.set(title="Where the structured fit errs", xlabel="Chunk (tokens)", ylabel="Cached context (tokens)")
    log_axes(axes)


def _beyond(axes: Any, beyond: pd.DataFrame) -> None:
    length = beyond["prefill_chunk_size"] + beyond["kv_cache_size"]
    bands = beyond.assign(length=length, band=pd.cut(length, 8) if len(beyond) else 0)
    for candidate, rows in bands.groupby("candidate"):
        means = rows.groupby("band")[["length", "error"]].mean()
        axes.plot(means["length"], means["error"], "o-", color=COLOUR[candidate])
    axes.axhline(0, color="black", linewidth=0.8)
    axes.set(title="Beyond the fitted range", xlabel="Chunk + context (tokens)", ylabel="Mean error (%)")


def _curve(axes: Any, curve: pd.DataFrame) -> None:
    for candidate, rows in curve.groupby("candidate"):
        axes.plot(rows["points"], rows["mape_pct"], "o-", color=COLOUR[candidate])
    axes.set(
        title="Error against points profiled",
        xlabel="Random training points",
        ylabel="Mean absolute error (%)",
    )
    if len(curve):
        log_axes(axes)
        axes.set_xticks(sorted(set(curve["points"])))
    else:
        axes.text(0.5, 0.5, "Too few points to draw from", ha="center", transform=axes.transAxes)


def ablation_figure(predictions: pd.DataFrame, curve: pd.DataFrame) -> Figure:
    figure, (scatter, plane, beyond, learning) = panels(2, 2)
    errors = predictions.assign(error=100 * (predictions["predicted_ms"] / predictions["measured_ms"] - 1))
    held_out = errors[errors["protocol"] == "context"]
    _against_measured(scatter, held_out)
    _error_plane(plane, held_out[held_out["candidate"] == "structured_single"])
    _beyond(beyond, errors[errors["protocol"] == "beyond"])
    _curve(learning, curve)
    for candidate in predictions["candidate"].unique():
        learning.plot([], [], "o-", color=COLOUR[candidate], label=candidate)
    figure.legend(loc="outside lower center", ncols=4)
    return figure


def steps_figure(steps: pd.DataFrame) -> Figure:
    figure, (axes,) = panels(1)
    for kind, rows in steps.groupby("kind"):
        bars = error_bars(rows, "predicted", "_ms")
        axes.errorbar(rows["measured_ms"], rows["predicted_ms"], bars, fmt="o", linewidth=0.8, label=kind)
    diagonal(axes, steps["measured_ms"])
    axes.set(title="Whole steps of the model", xlabel="Measured (ms)", ylabel="Predicted from operators (ms)")
    axes.legend()
    log_axes(axes)
    return figure
