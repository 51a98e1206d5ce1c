"""Throughput and latency as the load rises."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from inferlab.report.figures import error_bars, objective_line, panels
from inferlab.scenario.objectives import Objectives

TITLES = {"ttft_s": "time to first token", "tpot_s": "time per output token"}


def load_label(name: str) -> str:
    kind, _, value = name.partition("-")
    return {"level": f"{value} at once", "rate": f"{value} per second"}.get(kind, name)


def load_figure(
    levels: pd.DataFrame, loads: pd.DataFrame, latencies: pd.DataFrame, objectives: dict[str, Any]
) -> Figure:
    figure, (readout, *generation) = panels(3 if len(loads) else 1)
    bars = error_bars(levels, "decisions", "_per_s")
    readout.errorbar(levels["concurrency"], levels["decisions_per_s"], bars, fmt="o-", capsize=3)
    readout.set(
        title="Multiple-choice items",
        xlabel="Concurrent requests",
        ylabel="Items answered per second",
        ylim=0,
    )
    readout.set_xticks(levels["concurrency"])
    measured = latencies.merge(loads, on="load")
    for axes, (metric, title) in zip(generation, TITLES.items(), strict=False):
        statistic, limit = Objectives(**objectives).statistic_of(metric), objectives[metric]
        seconds = limit[statistic] if isinstance(limit, dict) else limit
        drawn = measured[(measured["metric"] == metric) & (measured["statistic"] == statistic)]
        for _, rows in drawn.groupby("kind"):
            bars = error_bars(rows, "value", "_s")
            axes.errorbar(rows["requests_per_s"], rows["value_s"], bars, fmt="o-", capsize=3)
        missed = drawn[drawn["missed_objectives"].notna()]
        axes.plot(missed["requests_per_s"], missed["value_s"], "x", color="black", ms=8, zorder=3)
        for row in drawn.itertuples():
            place = row.requests_per_s, row.value_s
            axes.annotate(load_label(str(row.load)), place, (-6, 6), textcoords="offset points", ha="right")
        # A limit far above every load would flatten the curve.
        if seconds and seconds < 4 * drawn["value_s"].max():
            objective_line(axes, {statistic: seconds})
        label = {"p50": "Median", "mean": "Mean"}.get(statistic, statistic)
        axes.set(
            title=f"Generation: {title}", xlabel="Requests per second", ylabel=f"{label} (s)", xlim=0, ylim=0
        )
    return figure
