"""Each option's fleet for other traffic, and for other limits."""

import math
from functools import partial

from inferlab.planning.tables import AS_ASKED
from inferlab.report.explorer import Explorer, Reading, Value, explorer_of, value_of
from inferlab.report.latencies import latency_columns, latency_name
from inferlab.report.ledger import Cited, Source
from inferlab.report.text import code
from inferlab.scenario.objectives import Objectives
from inferlab.studies.plan.fleet_words import card_of


def _traffic(rates: Source, row: Cited) -> Value:
    """A row of the frontier has the traffic that was asked for."""
    own = row if row.source is rates else rates.row(gpu=row["gpu"], traffic_times=1)
    text = f"{own.number('concurrency')} users" if own.has("concurrency") else own.number("rate_per_s")
    return Value(text, own["traffic_times"])


def _limit(frontier: Source, metric: str, statistic: str, row: Cited) -> Value:
    """A row that changes something else has the limit that was asked for."""
    if row.source is not frontier or (row["metric"], row["statistic"]) != (metric, statistic):
        row = frontier.row(gpu=row["gpu"], metric=metric, statistic=statistic, change=AS_ASKED)
    return value_of(row, "limit_s") if row.has("limit_s") else Value("none", math.inf)


def _gpus(row: Cited) -> Value:
    return value_of(row, "gpus") if row.has("gpus") else Value("no fleet found")


def plan_explorer(
    name: str, objectives: Objectives, options: Source, frontier: Source, rates: Source
) -> Explorer:
    rows = [
        row
        for option in options
        for row in (*rates.rows(gpu=option["gpu"]), *frontier.rows(gpu=option["gpu"]))
        if row.values.get("change") != AS_ASKED
    ]
    controls: dict[str, Reading] = {"Traffic": partial(_traffic, rates), "GPU": card_of}
    for metric, statistic in dict.fromkeys((row["metric"], row["statistic"]) for row in frontier):
        controls[f"Limit on {latency_name(metric, statistic)}"] = partial(_limit, frontier, metric, statistic)
    measures: dict[str, Reading] = {"GPUs": _gpus, "Replicas": lambda row: row.number("replicas")}
    if any(row.has("prefill_gpus") for row in rows):
        measures = {
            "GPUs": _gpus,
            "Prefill GPUs": lambda row: row.number("prefill_gpus"),
            "Decode replicas": lambda row: row.number("replicas"),
        }
    if any(row.has("cost_per_hour") for row in rows):
        measures |= {
            "Cost per hour": lambda row: row.number("cost_per_hour"),
            "Cost per month": "cost_per_month",
        }
    fleet = "a fixed fleet for the busiest hour" if options.rows()[0].has("fixed_gpus") else "the fleet"
    caption = (
        f"The plan {code(name)}: {fleet} if the traffic or one SLO were changed, estimated. Each has at least the "
        "plan's confidence. For other traffic, only the number of replicas changes, and not their flags."
    )
    return explorer_of(
        caption,
        rows,
        controls,
        measures | latency_columns(objectives),
        starts_at=lambda row: row.values.get("traffic_times") == 1,
    )
