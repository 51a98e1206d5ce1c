"""Refusing metrics that can show nothing, with what to collect instead."""

import pandas as pd

from inferlab.errors import InputError
from inferlab.prometheus.grid import Grid
from inferlab.prometheus.names import COUNTERS

LEAST_STEPS, LEAST_S, LEAST_REQUESTS = 12, 45, 30
COLLECT = (
    "Collect an hour or more in which the load changes, and best a whole day. If there is that much, check `range`, "
    "`start` and `end`."
)
# One of each group is needed.
NEEDED = (
    ("prompt_tokens", "finished_prompt_tokens"),
    ("finished", "e2e_count"),
    ("ttft_sum_s",),
    ("ttft_count",),
    ("itl_sum_s", "e2e_sum_s"),
)


def require_steps(grid: Grid, where: str) -> None:
    if grid.steps < LEAST_STEPS or grid.steps * grid.step_s < LEAST_S:
        raise InputError(
            f"The time range is too short: {where} has {grid.steps + 1} samples of this fleet, over "
            f"{grid.steps * grid.step_s:g} s, and at least {LEAST_STEPS + 1} over {LEAST_S} s are needed. {COLLECT}"
        )


def require_enough(intervals: pd.DataFrame, prefix: str, grid: Grid, where: str) -> None:
    known = {name for name in COUNTERS if name in intervals and intervals[name].count()}
    requests = max((intervals[name].sum() for name in known & {"finished", "e2e_count"}), default=0)
    has_worked = "output_tokens" in known and intervals["output_tokens"].sum() > 0
    if has_worked and (missing := [group[0] for group in NEEDED if known.isdisjoint(group)]):
        raise InputError(
            f"Metrics are missing: {where} has no {', '.join(COUNTERS[name].of(prefix)[0] for name in missing)}. "
            f"Collect every metric that starts with {prefix}, with the _sum, _count and _bucket series of the "
            "histograms. A relabelling rule or an export's query may drop them."
        )
    if requests < LEAST_REQUESTS:
        raise InputError(
            f"The fleet was idle: {where} shows {requests:.0f} finished requests in {grid.steps * grid.step_s:,.0f} s, "
            f"and at least {LEAST_REQUESTS} are needed. {COLLECT}"
        )
