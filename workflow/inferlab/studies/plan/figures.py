from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from inferlab.report.figures import COLOURS, log_axes, objective_line, panels

LABELS = {"ttft_s": "Time to first token, p90 (s)", "tpot_s": "Time per output token, p90 (s)"}


def plan_figure(options: pd.DataFrame, trials: pd.DataFrame, objectives: dict[str, Any]) -> Figure:
    """Each option, and the same flags on fewer and more replicas."""
    figure, all_axes = panels(2)
    is_priced = options["cost_per_hour"].notna().all()
    for axes, (metric, label) in zip(all_axes, LABELS.items(), strict=True):
        for place, option in enumerate(options.to_dict("records")):
            colour, unit = COLOURS[place % len(COLOURS)], option["price_per_gpu_hour"] if is_priced else 1
            own = trials[(trials["gpu"] == option["gpu"]) & (trials["gpus"] != option["gpus"])]
            line = pd.concat([own, options.iloc[[place]]]).sort_values("gpus")
            axes.plot(unit * line["gpus"], line[f"p90_{metric}"], "o:", color=colour, markerfacecolor="white")
            missed = own[~own["sustained"]]
            axes.plot(unit * missed["gpus"], missed[f"p90_{metric}"], "x", color=colour, markersize=9)
            name = f"{option['gpus']} × {option['gpu']}"
            axes.plot(
                unit * option["gpus"], option[f"p90_{metric}"], "o", color=colour, markersize=9, label=name
            )
        objective_line(axes, objectives[metric])
        axes.set(xlabel="Cost per hour" if is_priced else "GPUs", ylabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=not is_priced))
        log_axes(axes, "y")
    all_axes[0].legend()
    return figure
