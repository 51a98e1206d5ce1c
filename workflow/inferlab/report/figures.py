"""One look for every figure."""

from collections.abc import Mapping
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from cycler import cycler
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ["#0072B2", "#D55E00", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#777777"]
STYLE: Any = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 10.5,
    "axes.titlelocation": "left",
    "grid.alpha": 0.25,
    "font.size": 9.5,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "lines.markersize": 4,
    "text.parse_math": False,  # a dollar in a user's text is a dollar
}


def panels(columns: int, rows: int = 1, height: float = 3.4) -> tuple[Figure, Any]:
    matplotlib.rcParams.update(STYLE)
    figure = Figure(figsize=(max(6.5, min(12, 4.4 * columns)), height * rows), layout="constrained")
    all_axes = figure.subplots(rows, columns, squeeze=False).ravel()
    for axes in all_axes:
        axes.locator_params("x", nbins=5)  # with more, long labels touch
    return figure, all_axes


def log_axes(axes: Any, which: str = "xy") -> None:
    """Logarithmic, with plain numbers on the ticks. Call it after plotting."""
    for name in which:
        getattr(axes, f"set_{name}scale")("log")
        axis = getattr(axes, f"{name}axis")
        low, high = axis.get_view_interval()
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 150 * low else (1,)))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
        axis.set_minor_formatter(NullFormatter())


def error_bars(rows: pd.DataFrame, stem: str, unit: str = "") -> Any:
    value = rows[stem + unit]
    return np.abs([value - rows[f"{stem}_low{unit}"], rows[f"{stem}_high{unit}"] - value])


def diagonal(axes: Any, measured: pd.Series) -> None:
    ends = [measured.min(), measured.max()]
    axes.plot(ends, ends, color="black", linewidth=0.8, zorder=1)


def objective_line(axes: Any, limit: float | Mapping[str, float] | None) -> None:
    """One metric's dumped limit. A line says which statistic it limits, since the curve may show another."""
    limits = limit if isinstance(limit, Mapping) else {"": limit} if limit else {}
    for statistic, seconds in limits.items():
        axes.axhline(seconds, color="black", linewidth=0.8, linestyle="--")
        if statistic:
            place = {"xycoords": ("axes fraction", "data"), "textcoords": "offset points"}
            axes.annotate(f"{statistic} objective", (0, seconds), (4, -3), va="top", fontsize=8.5, **place)
