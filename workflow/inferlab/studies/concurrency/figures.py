"""Throughput and latency as the load rises."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from inferlab.latency import SPELLED_OUT
from inferlab.report.figures import error_bars, objective_line, panels
from inferlab.report.latencies import latency_label
from inferlab.scenario.objectives import Objectives


def load_label(name: str) -> str:
    kind, _, value = name.partition("-")
    return {"level": f"{value} at once", "rate": f"{value} per second"}.get(kind, name)


def load_figure(
    levels: pd.DataFrame, loads: pd.DataFrame, latencies: pd.DataFrame, objectives: dict[str, Any]
) -> Figure:
    stated = Objectives(**objectives)
    metrics = ["ttft_s", "tpot_s", *(["e2e_s"] if stated.e2e_s else [])] if len(loads) else []
    figure, (readout, *generation) = panels(1 + len(metrics))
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
    for axes, metric in zip(generation, metrics, strict=True):
        statistic, seconds = stated.statistic_of(metric), stated.shown_limit_s(metric)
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
        axes.set(
            title=f"Generation: {SPELLED_OUT[metric]}",
            xlabel="Requests per second",
            ylabel=latency_label(metric, statistic),
            xlim=0,
            ylim=0,
        )
    return figure
