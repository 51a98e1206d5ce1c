"""Latency as the objectives limit it: by their own mean or percentile, in every table and sentence."""

from collections.abc import Mapping
from typing import Any

from inferlab.report.latencies import latency_columns, latency_name
from inferlab.report.ledger import Cited
from inferlab.report.section import Column
from inferlab.report.text import listed
from inferlab.scenario.objectives import METRICS, Objectives

Stated = Mapping[str, Any]
"""Dumped `Objectives`."""


def statistics_of(objectives: Stated) -> dict[str, str]:
    return Objectives.model_validate(objectives).shown_statistics()


def has_shared_limits(objectives: Stated) -> bool:
    """One share of the requests must meet plain limits together, which no single percentile shows."""
    return any(isinstance(objectives.get(metric), int | float) for metric in METRICS)


def slo_columns(objectives: Stated) -> dict[str, Column]:
    columns: dict[str, Column] = {**latency_columns(Objectives.model_validate(objectives))}
    return columns | ({"Within the limits": "attainment_pct"} if has_shared_limits(objectives) else {})


def slo_latencies(row: Cited, objectives: Stated, prefix: str = "") -> str:
    """Such as "a p99 TTFT of 1 s and a mean TPOT of 0.02 s"."""
    return listed(
        f"a {latency_name(metric, statistic)} of {row.number(column)}"
        for metric, statistic in statistics_of(objectives).items()
        if row.has(column := f"{prefix}slo_{metric}")
    )
