"""Replayed latencies, and the trade between latency and throughput."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from inferlab.report.figures import COLOURS, log_axes, objective_line, panels
from inferlab.studies.replay.analyze import latencies_of
from inferlab.studies.replay.settings import SWEPT

TITLES = {"ttft_s": "Time to first token", "tpot_s": "Time per output token", "e2e_s": "End to end"}
SHORT_NAMES = dict(zip(SWEPT, ("ranks", "replicas", "requests at once", "tokens per step"), strict=True))


def cell_figure(requests: pd.DataFrame, measured: pd.DataFrame, timeline: pd.DataFrame) -> Figure:
    figure, (*latencies, queue) = panels(4, height=2.9)
    sides = [
        ("Measured", latencies_of(measured, "measured_"), "black", "-"),
        ("Predicted", requests, COLOURS[0], "-"),
        ("With Vidur's forest", latencies_of(requests, "forest_"), COLOURS[1], ":"),
    ]
    shares = np.linspace(0, 1, 201)
    for axes, (metric, title) in zip(latencies, TITLES.items(), strict=True):
        for label, table, colour, style in sides:
            if table[metric].notna().any():
                axes.plot(table[metric].quantile(shares), 100 * shares, style, color=colour, label=label)
        axes.set(title=title, xlabel="Latency (s)", ylabel="Requests at most that slow (%)", xlim=0)
    # A second in which no step began has no row, so only what is known is drawn.
    seconds = timeline.groupby("time_s")[["running", "waiting"]].sum()
    for state, colour in (("running", COLOURS[3]), ("waiting", COLOURS[4])):
        queue.plot(seconds.index, seconds[state], ".", color=colour, label=state.capitalize())
    queue.set(title="Simulated requests", xlabel="Time (s)", ylabel="Requests")
    handles = [handle for axes in (latencies[0], queue) for handle in axes.get_legend_handles_labels()[0]]
    figure.legend(handles=handles, loc="outside lower center", ncols=5)
    return figure


def capacity_figure(probes: pd.DataFrame, chosen: pd.DataFrame, objectives: dict[str, Any]) -> Figure:
    """`chosen` has the configurations to draw, each at its capacity."""
    figure, all_axes = panels(2, height=3.8)
    varied = [name for name in SWEPT if probes[name].nunique() > 1] or SWEPT
    key = [*SWEPT, "other_settings"]
    for index, best in enumerate(chosen.to_dict("records")):
        rows = probes[(probes[key] == [best[name] for name in key]).all(axis=1)]
        # The sample's curve would zigzag with the whole trace's, and only the second is an answer.
        curves = [(rows[rows["is_whole_trace"].eq(False)], ":"), (rows[rows["is_whole_trace"].eq(True)], "-")]
        labels = [f"{best[name]} {SHORT_NAMES[name]}" for name in varied]
        label = ", ".join(filter(None, [*labels, best["other_settings"]]))
        for axes, column in zip(all_axes, ("p90_ttft_s", "p90_tpot_s"), strict=True):
            for curve, style in curves:
                named = label if style == "-" else None
                place = curve["gpu_output_tokens_per_s"], curve[column]
                axes.plot(*place, style, color=COLOURS[index], label=named)
            if best["sustained"]:
                axes.plot(best["gpu_output_tokens_per_s"], best[column], "o", ms=7, color=COLOURS[index])
    for axes, metric in zip(all_axes, ("ttft_s", "tpot_s"), strict=True):
        objective_line(axes, objectives[metric])
        axes.set(
            title=TITLES[metric],
            xlabel="Output tokens per second on each device",
            ylabel="90th percentile (s)",
            xlim=0,
        )
        if probes[f"p90_{metric}"].notna().any():
            log_axes(axes, "y")
    figure.legend(*all_axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure
