"""Where a prompt's parts sit, what the request takes in memory, and its first token."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from inferlab.records.tables import Row
from inferlab.report.figures import COLOURS, panels
from inferlab.report.text import format_number, one_line

MOST_PARTS, MOST_TOKENS = 12, 8


def _context(axes: Any, parts: pd.DataFrame, summary: Row) -> None:
    own = parts.dropna(subset="first_token").nlargest(MOST_PARTS, "tokens").sort_values("first_token")
    labels = [*(one_line(name)[:24] for name in own["part"]), "room for the answer"]
    axes.barh(
        range(len(labels)),
        [*own["tokens"], summary["output_tokens"]],
        left=[*own["first_token"], summary["prompt_tokens"]],
        color=[COLOURS[0]] * len(own) + [COLOURS[6]],
    )
    axes.set(title="Place in the context", xlabel="Position (tokens)", ylabel="Part of the request", xlim=0)
    axes.set(yticks=range(len(labels)), yticklabels=labels)
    axes.invert_yaxis()


def _memory(axes: Any, summary: Row) -> None:
    columns = {
        "Weights": "weight_bytes",
        "KV cache": "kv_cache_bytes",
        "With full multi-head": "multi_head_kv_cache_bytes",
        "Recurrent state": "state_bytes",
    }
    sizes = {label: summary[column] for label, column in columns.items() if summary[column] > 0}
    bars = axes.barh(list(sizes), [size / 2**30 for size in sizes.values()], color=COLOURS[3])
    axes.bar_label(bars, [format_number(size, "bytes") for size in sizes.values()], padding=3)
    axes.set(title="Memory, all ranks together", xlabel="Memory (GiB)", ylabel="Used for")
    axes.margins(x=0.3)
    axes.invert_yaxis()


def _first_token(axes: Any, distribution: pd.DataFrame, quotes_tokens: bool) -> None:
    shown = distribution.groupby("token_id")["probability_pct"].max().nlargest(MOST_TOKENS).index
    stages = list(distribution.groupby("stage", sort=False))
    height = 0.8 / len(stages)
    for index, (stage, rows) in enumerate(stages):
        rows = rows.set_index("token_id").loc[shown]
        places = np.arange(len(shown)) + (index + 0.5) * height - 0.4
        axes.barh(places, rows["probability_pct"], height, label=stage)
    labels = [
        f"“{one_line(text)[:16]}”" if quotes_tokens else f"Candidate {rank}"
        for rank, text in enumerate(rows["text"], 1)
    ]
    axes.set(title="The first token, stage by stage", xlabel="Probability (%)", ylabel="Token")
    axes.set(yticks=range(len(shown)), yticklabels=labels)
    axes.invert_yaxis()
    axes.legend(loc="lower right")


def case_figure(
    summary: Row, parts: pd.DataFrame, distribution: pd.DataFrame | None, quotes_tokens: bool
) -> Figure:
    drawings: list[Callable[[Any], None]] = []
    if len(parts):
        drawings.append(partial(_context, parts=parts, summary=summary))
    drawings.append(partial(_memory, summary=summary))
    if distribution is not None and len(distribution):
        drawings.append(partial(_first_token, distribution=distribution, quotes_tokens=quotes_tokens))
    figure, all_axes = panels(len(drawings), height=3.2 if len(parts) else 1.9)
    for draw, axes in zip(drawings, all_axes, strict=True):
        draw(axes)
    return figure
