"""Latency as the objectives limit it: by their own mean or percentile, in every table and sentence."""

from collections.abc import Mapping
from typing import Any

from inferlab.report.ledger import Cited
from inferlab.report.section import Column
from inferlab.report.text import code, listed
from inferlab.scenario.objectives import MEAN, METRICS, Objectives

NAMES = {"ttft_s": "TTFT", "tpot_s": "TPOT", "e2e_s": "end-to-end latency"}
Stated = Mapping[str, Any]
"""Dumped `Objectives`."""


def statistics_of(objectives: Stated) -> dict[str, str]:
    """By each metric that has a limit, such as `{"ttft_s": "p99"}`."""
    own = Objectives.model_validate(objectives)
    limited = [metric for metric in METRICS if getattr(own, metric)]
    return {metric: own.statistic_of(metric) for metric in limited or ("ttft_s", "tpot_s")}


def shown(statistic: str) -> str:
    """A percentile is the user's own number, and no result."""
    return statistic if statistic == MEAN else code(statistic)


def titled(metric: str) -> str:
    return NAMES[metric][0].upper() + NAMES[metric][1:]


def has_shared_limits(objectives: Stated) -> bool:
    """One share of the requests must meet plain limits together, which no single percentile shows."""
    return any(isinstance(objectives.get(metric), int | float) for metric in METRICS)


def slo_columns(objectives: Stated) -> dict[str, Column]:
    columns: dict[str, Column] = {
        f"{titled(metric)}, {shown(statistic)}": f"slo_{metric}"
        for metric, statistic in statistics_of(objectives).items()
    }
    return columns | ({"Within the limits": "attainment_pct"} if has_shared_limits(objectives) else {})


def slo_latencies(row: Cited, objectives: Stated, prefix: str = "") -> str:
    """Such as "a p99 TTFT of 1 s and a mean TPOT of 0.02 s"."""
    return listed(
        f"a {shown(statistic)} {NAMES[metric]} of {row.number(column)}"
        for metric, statistic in statistics_of(objectives).items()
        if row.has(column := f"{prefix}slo_{metric}")
    )
