"""Replayed latencies, and the trade between latency and throughput."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from inferlab.latency import SPELLED_OUT
from inferlab.report.figures import COLOURS, log_axes, panels
from inferlab.report.latencies import latency_label
from inferlab.report.text import counted
from inferlab.scenario.objectives import MEAN, Objectives
from inferlab.studies.replay.analyze import latencies_of
from inferlab.studies.replay.settings import SWEPT
from inferlab.studies.replay.slos import Stated, statistics_of

UNITS = dict(zip(SWEPT, ("tensor-parallel rank", "replica", "concurrent request", "token"), strict=True))
RATE, MOST_MARKED = "Requests per second", 3


def cell_figure(
    requests: pd.DataFrame, measured: pd.DataFrame, timeline: pd.DataFrame, objectives: Stated
) -> Figure:
    figure, (*latencies, queue) = panels(4, height=2.9)
    sides = [
        ("Measured", latencies_of(measured, "measured_"), "black", "-"),
        ("Predicted", requests, COLOURS[0], "-"),
        ("With Vidur's random forest", latencies_of(requests, "forest_"), COLOURS[1], ":"),
    ]
    shares = np.linspace(0, 1, 201)
    for axes, (metric, name) in zip(latencies, SPELLED_OUT.items(), strict=True):
        title = name.capitalize()
        for label, table, colour, style in sides:
            if table[metric].notna().any():
                axes.plot(table[metric].quantile(shares), 100 * shares, style, color=colour, label=label)
        axes.set(title=title, xlabel="Latency (s)", ylabel="Percentile", xlim=0)
        if (statistic := statistics_of(objectives).get(metric, MEAN)) != MEAN:
            axes.axhline(float(statistic[1:]), color="black", linewidth=0.8, linestyle="--")
            axes.set_title(f"{title}\n(dashed: {statistic}, the SLO's)")
    # A second in which no step began has no row, so only what is known is drawn.
    seconds = timeline.groupby("time_s")[["running", "waiting"]].sum()
    for state, colour in (("running", COLOURS[3]), ("waiting", COLOURS[4])):
        queue.plot(seconds.index, seconds[state], ".", color=colour, label=state.capitalize())
    queue.set(title="Simulated requests", xlabel="Time (s)", ylabel="Requests")
    handles = [handle for axes in (latencies[0], queue) for handle in axes.get_legend_handles_labels()[0]]
    figure.legend(handles=handles, loc="outside lower center", ncols=5)
    return figure


def _slo_panels(objectives: Stated, xlabel: str) -> tuple[Figure, dict[str, Any]]:
    """One for each metric that is limited, with its limit."""
    statistics = statistics_of(objectives)
    figure, all_axes = panels(len(statistics), height=3.6)
    for axes, (metric, statistic) in zip(all_axes, statistics.items(), strict=True):
        axes.set(
            title=SPELLED_OUT[metric].capitalize(), xlabel=xlabel, ylabel=latency_label(metric, statistic)
        )
        if limit_s := Objectives.model_validate(objectives).shown_limit_s(metric):
            axes.axhline(limit_s, color="black", linewidth=0.9, linestyle="--", label="SLO limit")
    return figure, dict(zip(statistics, all_axes, strict=True))


def _mark_traffic(axes: Any, rate: float, label: str) -> None:
    axes.axvline(rate, color="0.35", linewidth=0.9)
    place = {"xycoords": ("data", "axes fraction"), "textcoords": "offset points"}
    axes.annotate(label, (rate, 1), (-2, -3), rotation=90, ha="right", va="top", fontsize=8.5, **place)


def _finish(figure: Figure, all_axes: dict[str, Any], drawn: pd.DataFrame, columns: int) -> Figure:
    for metric, axes in all_axes.items():
        axes.set_xlim(0)
        if drawn[f"slo_{metric}"].notna().any():
            axes.margins(y=0.15)
            log_axes(axes, "y")
    figure.legend(
        *next(iter(all_axes.values())).get_legend_handles_labels(), loc="outside lower center", ncols=columns
    )
    return figure


def capacity_figure(
    probes: pd.DataFrame, chosen: pd.DataFrame, objectives: Stated, has_own_rate: bool
) -> Figure:
    """`chosen` has the configurations to draw, each at its capacity. Those of unlike sizes are compared per GPU."""
    is_by_rate = chosen["gpus"].nunique() == 1
    traffic = "rate_per_s" if is_by_rate else "gpu_output_tokens_per_s"
    figure, all_axes = _slo_panels(objectives, RATE if is_by_rate else "Output tokens per second per GPU")
    varied = [name for name in SWEPT if probes[name].nunique() > 1] or ["replicas"]
    key = [*SWEPT, "other_settings"]
    for index, best in enumerate(chosen.to_dict("records")):
        rows = probes[(probes[key] == [best[name] for name in key]).all(axis=1)]
        # The sample's curve would zigzag with the whole trace's, and only the second is an answer.
        curves = [(rows[rows["is_whole_trace"].eq(False)], ":"), (rows[rows["is_whole_trace"].eq(True)], "-")]
        labels = [counted(best[name], UNITS[name]) + " per step" * (name == SWEPT[-1]) for name in varied]
        label = ", ".join(filter(None, [*labels, best["other_settings"]]))
        for metric, axes in all_axes.items():
            for curve, style in curves:
                named = label if style == "-" else None
                axes.plot(curve[traffic], curve[f"slo_{metric}"], style, color=COLOURS[index], label=named)
            if best["sustained"]:
                axes.plot(best[traffic], best[f"slo_{metric}"], "o", ms=7, color=COLOURS[index])
    if is_by_rate and has_own_rate:
        for axes in all_axes.values():
            _mark_traffic(axes, chosen["trace_rate_per_s"].iloc[0], "Today's traffic")
    return _finish(figure, all_axes, probes, 2)


def headroom_figure(
    curve: pd.DataFrame, headroom: pd.DataFrame, multiples: Sequence[float], objectives: Stated
) -> Figure:
    """`headroom` has today's fleet first."""
    figure, all_axes = _slo_panels(objectives, RATE)
    today, sizes = headroom.iloc[0], headroom["replicas"][: len(COLOURS)]
    marked = {1.0: "Today's peak"} | {
        each: f"{each:g}× the peak" for each in sorted(set(multiples) - {1})[-MOST_MARKED:]
    }
    end = 1.06 * np.nanmax([max(marked) * today["peak_per_s"], *curve["rate_per_s"], today["rate_per_s"]])
    for metric, axes in all_axes.items():
        for colour, size in zip(COLOURS, sizes, strict=False):
            own, label = curve[curve["replicas"] == size], counted(size, "replica")
            label += " (today)" if size == today["replicas"] else ""
            axes.plot(own["rate_per_s"], own[f"slo_{metric}"], "o-", ms=3, color=colour, label=label)
        axes.axvspan(np.nan_to_num(today["rate_per_s"]), end, color=COLOURS[0], alpha=0.08, linewidth=0)
        for multiple, label in marked.items():
            _mark_traffic(axes, multiple * today["peak_per_s"], label)
        axes.set_xlim(0, end)
    return _finish(figure, all_axes, curve, 4)
