from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from inferlab.planning.tables import AS_ASKED, SHARES
from inferlab.report.figures import COLOURS, log_axes, objective_line, panels
from inferlab.scenario.objectives import Objectives

NAMES = {"ttft_s": "Time to first token", "tpot_s": "Time per output token", "e2e_s": "End-to-end latency"}


def _percentile(objectives: dict[str, Any], metric: str) -> str:
    """The objective's own, or the nearest that the trials have."""
    limit = objectives[metric]
    stated = [float(name[1:]) for name in limit if name != "mean"] if isinstance(limit, dict) else []
    asked_pct = max(stated, default=objectives["attainment_pct"])
    return min(SHARES, key=lambda name: abs(100 * SHARES[name] - asked_pct))


def plan_figure(options: pd.DataFrame, trials: pd.DataFrame, objectives: dict[str, Any]) -> Figure:
    """Each option, and the same flags on fewer and more replicas."""
    figure, all_axes = panels(2)
    is_priced = options["cost_per_hour"].notna().all()
    for axes, metric in zip(all_axes, ("ttft_s", "tpot_s"), strict=True):
        percentile = _percentile(objectives, metric)
        column = f"{percentile}_{metric}"
        for place, option in enumerate(options.to_dict("records")):
            colour, unit = COLOURS[place % len(COLOURS)], option["price_per_gpu_hour"] if is_priced else 1
            own = trials[(trials["gpu"] == option["gpu"]) & (trials["replicas"] != option["replicas"])]
            line = trials[trials["gpu"] == option["gpu"]].sort_values("gpus")
            ordered = line[line["replicas"] == option["replicas"]]
            axes.plot(unit * line["gpus"], line[column], "o:", color=colour, markerfacecolor="white")
            missed = own[~own["sustained"]]
            axes.plot(unit * missed["gpus"], missed[column], "x", color=colour, markersize=9)
            name = f"{option['gpus']} × {option['gpu']}"
            axes.plot(unit * ordered["gpus"], ordered[column], "o", color=colour, markersize=9, label=name)
        objective_line(axes, objectives[metric])
        axes.set(xlabel="Cost per hour" if is_priced else "GPUs", ylabel=f"{NAMES[metric]}, {percentile} (s)")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=not is_priced))
        log_axes(axes, "y")
    all_axes[0].legend()
    return figure


def day_figure(option: Mapping[str, Any], over_time: pd.DataFrame, objectives: dict[str, Any]) -> Figure:
    """One above the other, on one clock."""
    figure, (traffic, replicas, attainment) = panels(1, 3, height=1.9)
    bounds_h = np.append(over_time["time_s"], option["trace_duration_s"]) / 3600
    traffic.stairs(over_time["rate_per_s"], bounds_h, fill=True, color=COLOURS[0], alpha=0.6)
    replicas.stairs(
        over_time["replicas"], bounds_h, fill=True, color=COLOURS[2], label="Starting or draining"
    )
    replicas.stairs(over_time["ready_replicas"], bounds_h, fill=True, color=COLOURS[5], label="Serving")
    replicas.axhline(option["replicas"], color="black", linewidth=0.8, linestyle="--", label="Fixed fleet")
    replicas.set_ylim(0, 1.35 * max(option["replicas"], over_time["replicas"].max()))
    replicas.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    replicas.legend(ncols=3, loc="upper left")
    attainment.stairs(over_time["attainment_pct"], bounds_h, baseline=None, color=COLOURS[3])
    asked_pct = max(goal.share_pct or 0 for goal in Objectives.model_validate(objectives).goals())
    attainment.axhline(asked_pct, color="black", linewidth=0.8, linestyle="--")
    labels = ("Requests per second", "Replicas", "Within the limits (%)")
    for axes, label in zip((traffic, replicas, attainment), labels, strict=True):
        axes.set(ylabel=label, xlim=(0, bounds_h[-1]))
        axes.xaxis.set_major_locator(MaxNLocator(8, steps=[1, 2, 3, 6, 10]))
    attainment.set_xlabel("Hours from the start of the traffic")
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
            axes.plot(stated["limit_s"], stated[size], "o", color=colour, markersize=9, label=gpu)
            axes.axhline(own.loc[own["limit_s"].isna(), size].min(), color=colour, linestyle=":", linewidth=1)
        limits = rows["limit_s"].dropna().unique()
        axes.set(
            xscale="log", xlim=(min(limits) / 1.15, max(limits) * 1.15), ylim=(0, 1.1 * rows[size].max())
        )
        axes.set(xlabel=f"Limit on {NAMES[str(metric)].lower()}, {statistic} (s)")
        axes.set_ylabel("Cost per hour" if is_priced else "GPUs")
        axes.set_xticks(limits, [f"{each:g}" for each in limits])
        axes.set_xticks([], minor=True)
        axes.yaxis.set_major_locator(MaxNLocator(6, integer=not is_priced))
    for unused in all_axes[len(objectives) :]:
        unused.remove()
    all_axes[0].legend()
    return figure
