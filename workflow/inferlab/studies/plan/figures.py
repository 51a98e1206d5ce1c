import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from inferlab.planning.tables import AS_ASKED
from inferlab.planning.wording import card_name
from inferlab.report.figures import COLOURS, log_axes, objective_line, panels
from inferlab.report.latencies import latency_label
from inferlab.scenario.objectives import Objectives


def _label_with_objective(axes: Any, objectives: Objectives, metric: str) -> None:
    """The line is the limit on the statistic that is plotted, and no other."""
    objective_line(axes, objectives.shown_limit_s(metric))
    axes.set_ylabel(latency_label(metric, objectives.statistic_of(metric)))


def plan_figure(options: pd.DataFrame, trials: pd.DataFrame, objectives: Objectives) -> Figure:
    """Each option, and the same flags on fewer and more replicas."""
    metrics = list(objectives.shown_statistics())
    figure, all_axes = panels(len(metrics), height=3)
    is_priced = options["cost_per_hour"].notna().all()
    for axes, metric in zip(all_axes, metrics, strict=True):
        column = f"slo_{metric}"
        for place, option in enumerate(options.to_dict("records")):
            colour, unit = COLOURS[place % len(COLOURS)], option["price_per_gpu_hour"] if is_priced else 1
            line = trials[trials["gpu"] == option["gpu"]].sort_values("gpus")
            ordered, missed = line[line["replicas"] == option["replicas"]], line[~line["sustained"]]
            axes.plot(unit * line["gpus"], line[column], "o:", color=colour, markerfacecolor="white")
            axes.plot(unit * missed["gpus"], missed[column], "x", color=colour, markersize=9)
            name = f"{option['gpus']} × {card_name(option['gpu'])}"
            axes.plot(unit * ordered["gpus"], ordered[column], "o", color=colour, markersize=9, label=name)
        _label_with_objective(axes, objectives, metric)
        axes.set_xlabel("Cost per hour" if is_priced else "GPUs")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=not is_priced))
        log_axes(axes, "y")
    all_axes[0].legend()
    return figure


def day_figure(option: Mapping[str, Any], over_time: pd.DataFrame, objectives: Objectives) -> Figure:
    """The traffic, the replicas and each latency that is limited, on one clock."""
    metrics = list(objectives.shown_statistics())
    figure, all_axes = panels(2, math.ceil(1 + len(metrics) / 2), height=1.9)
    traffic, replicas, *latencies = all_axes
    bounds_h = np.append(over_time["time_s"], option["trace_duration_s"]) / 3600
    traffic.stairs(over_time["rate_per_s"], bounds_h, fill=True, color=COLOURS[0], alpha=0.6)
    traffic.set_ylabel("Requests per second")
    replicas.stairs(
        over_time["replicas"], bounds_h, fill=True, color=COLOURS[2], label="Starting or draining"
    )
    replicas.stairs(over_time["ready_replicas"], bounds_h, fill=True, color=COLOURS[5], label="Serving")
    replicas.axhline(option["replicas"], color="black", linewidth=0.8, linestyle=":", label="Peak")
    replicas.set(ylabel="Replicas", ylim=(0, 1.35 * max(option["replicas"], over_time["replicas"].max())))
    replicas.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    replicas.legend(ncols=3, loc="upper left", borderaxespad=0, columnspacing=1, handlelength=1.2)
    for axes, metric in zip(latencies, metrics, strict=False):
        axes.stairs(over_time[f"slo_{metric}"], bounds_h, baseline=None, color=COLOURS[3], linewidth=1.5)
        _label_with_objective(axes, objectives, metric)
        axes.set_xlabel("Hours from the start of the traffic")
        axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
    for axes in all_axes:
        axes.set_xlim(0, bounds_h[-1])
        axes.xaxis.set_major_locator(MaxNLocator(8, steps=[1, 2, 3, 6, 10]))
    for unused in latencies[len(metrics) :]:
        unused.remove()
    figure.align_ylabels()
    return figure


def frontier_figure(options: pd.DataFrame, frontier: pd.DataFrame) -> Figure:
    """A panel for each objective: the fleet against its limit."""
    is_priced = options["cost_per_hour"].notna().all()
    size, objectives = (
        "cost_per_hour" if is_priced else "gpus",
        frontier.groupby(["metric", "statistic"], sort=False),
    )
    columns = min(len(objectives), 3)
    figure, all_axes = panels(columns, -(-len(objectives) // columns))
    for axes, ((metric, statistic), rows) in zip(all_axes, objectives, strict=False):
        for place, gpu in enumerate(options["gpu"]):
            colour, own = COLOURS[place % len(COLOURS)], rows[rows["gpu"] == gpu]
            limited, stated = own.dropna(subset="limit_s"), own[own["change"] == AS_ASKED]
            axes.plot(limited["limit_s"], limited[size], "o-", color=colour, markerfacecolor="white")
            axes.plot(stated["limit_s"], stated[size], "o", color=colour, markersize=9, label=card_name(gpu))
            axes.axhline(own.loc[own["limit_s"].isna(), size].min(), color=colour, linestyle=":", linewidth=1)
        limits = rows["limit_s"].dropna().unique()
        axes.set(
            xscale="log", xlim=(min(limits) / 1.15, max(limits) * 1.15), ylim=(0, 1.1 * rows[size].max())
        )
        axes.set(xlabel=f"Limit on {latency_label(str(metric), str(statistic))}")
        axes.set_ylabel("Cost per hour" if is_priced else "GPUs")
        axes.set_xticks(limits, [f"{each:g}" for each in limits])
        axes.set_xticks([], minor=True)
        axes.yaxis.set_major_locator(MaxNLocator(6, integer=not is_priced))
    for unused in all_axes[len(objectives) :]:
        unused.remove()
    all_axes[0].legend()
    return figure
