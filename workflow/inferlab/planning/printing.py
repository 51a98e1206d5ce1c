"""A plan for a terminal."""

import textwrap
from collections.abc import Iterator

import pandas as pd

from inferlab.planning.fleets import Planned
from inferlab.planning.settings import Plan
from inferlab.records.tables import Row
from inferlab.report.text import LATENCY_NAMES, listed, objectives_in_words
from inferlab.scenario.deployment import ROUTED
from inferlab.scenario.objectives import Objectives
from inferlab.scenario.tables import NOTABLE_BEYOND_PCT

TPOTS = ("p50_tpot_s", "p99_tpot_s")  # null where every answer is one token
WIDTH = 120


def _paragraph(*sentences: str) -> list[str]:
    return [*textwrap.wrap(" ".join(filter(None, sentences)), WIDTH, break_on_hyphens=False), ""]


def _as_table(rows: list[Row]) -> list[str]:
    return [*str(pd.DataFrame(rows).to_string(index=False)).splitlines(), ""]


def _or_dash(value: float | None, style: str) -> str:
    return "-" if value is None else format(value, style)


def _table(options: list[Row]) -> list[str]:
    return _as_table(
        [
            {
                "GPU": each["gpu"],
                "GPUs": each["gpus"],
                "Replicas": each["replicas"],
                "TP/DP/EP": "/".join(str(each[f"{kind}_parallel"]) for kind in ("tensor", "data", "expert")),
                "Probability": f"{each['probability_pct']:.0f}%",
                "TTFT p50/p99 (s)": f"{each['p50_ttft_s']:.2f}/{each['p99_ttft_s']:.2f}",
                "TPOT p50/p99 (ms)": "/".join(
                    f"{1e3 * each[name]:.0f}" if each[name] else "-" for name in TPOTS
                ),
                "Headroom": f"{each['headroom_pct']:.0f}%",
                "Cost/hour": _or_dash(each["cost_per_hour"], ",.2f"),
                "Cost/M output tokens": _or_dash(each["cost_per_million_tokens"], "#.3g"),
            }
            for each in options
        ]
    )


def _costing(option: Row, gpus: int) -> str:
    price = option["price_per_gpu_hour"]
    return f"{gpus} GPU{'s' * (gpus > 1)}" + (f" ({price * gpus:,.2f} per hour)" if price else "")


def _verdict(plan: Plan, options: list[Row]) -> str:
    best = options[0]
    if not best["is_recommended"]:
        return (
            f"Each of these fleets meets the objectives with a probability of at least {plan.confidence_pct:g}%. "
            "None is recommended over the others, because no prices were given: add them as --gpu NAME=PRICE."
        )
    cost = f", for {best['cost_per_hour']:,.2f} per hour" if best["cost_per_hour"] else ""
    verdict = (
        f"Order {best['gpus']} × {best['gpu']}{cost}. That fleet meets the objectives with an estimated probability "
        f"of {best['probability_pct']:.0f}%."
    )
    if len(options) > 1 and (unpriced := [each["gpu"] for each in options if not each["cost_per_hour"]]):
        verdict += f" It was not compared with {listed(unpriced)}, for want of a price."
    return verdict


def _spares(plan: Plan, option: Row) -> Iterator[str]:
    nodes = f"{option['nodes']} node{'s' * (option['nodes'] > 1)} of {option['node_gpus']}"
    if option["whole_node_gpus"] == option["gpus"]:
        yield f"It fills {nodes}."
    else:
        yield f"In whole nodes it is {nodes}, or {_costing(option, option['whole_node_gpus'])}."
    if plan.survive:
        yield f"It still serves its peak with a {plan.survive} lost."
    if not option["replica_loss_gpus"]:
        yield "No number of these replicas meets the objectives in the busiest five minutes, judged alone."
    elif plan.survive != "node":
        node = f"{_costing(option, option['node_loss_gpus'])}, spread evenly over the nodes"
        replica = (
            ""
            if plan.survive
            else f"a replica lost takes {_costing(option, option['replica_loss_gpus'])}, and with "
        )
        yield f"To serve the peak with {replica}a node lost takes {node}."


def _about(plan: Plan, option: Row) -> Iterator[str]:
    yield f"{option['gpu']}: under more load, what gives way first is {option['limit']}."
    yield from _spares(plan, option)
    if option["rejected_pct"]:
        yield f"{option['rejected_pct']:.2g}% of the requests are rejected as too long or empty."
    if option["beyond_range_pct"] >= NOTABLE_BEYOND_PCT:
        yield f"{option['beyond_range_pct']:.0f}% of its steps are larger than any that was timed."
    yield from (f"Note that {option[name]}." for name in ("doubts", "estimated") if option[name])


def _option(plan: Plan, option: Row) -> Iterator[str]:
    yield from (*_paragraph(*_about(plan, option))[:-1], f"  {option['command']}")
    if option["lean_gpus"]:
        is_alike = option["lean_command"] == option["command"]
        yield (
            f"{_costing(option, option['lean_gpus'])} might just do, with a probability of "
            f"{option['lean_probability_pct']:.0f}%{'.' if is_alike else ':'}"
        )
        yield from () if is_alike else (f"  {option['lean_command']}",)
    yield ""


def _frontier(rows: list[Row]) -> list[str]:
    by_limit: dict[tuple[str, str], Row] = {}
    for row in rows:
        limit = f"{row['limit_s']:g} s, {row['change']}" if row["limit_s"] else row["change"]
        objective = f"{row['statistic']} {LATENCY_NAMES[row['metric']]}"
        cost = f" ({row['cost_per_hour']:,.2f})" if row["cost_per_hour"] else ""
        own = by_limit.setdefault((objective, limit), {"Objective": objective, "Limit": limit})
        own[row["gpu"]] = f"{row['gpus']}{cost}" if row["gpus"] else "none"
    return [
        "The GPUs (and the cost per hour) if one objective were changed:",
        *_as_table(list(by_limit.values())),
    ]


def _objectives_in_words(objectives: Objectives) -> str:
    words = objectives_in_words(objectives.model_dump())
    return (
        words
        if len(objectives.goals()) > 1
        else f"{words} for {objectives.attainment_pct:g}% of the requests"
    )


def _basis(plan: Plan, best: Row) -> Iterator[str]:
    load = (
        f"{plan.concurrency:,} concurrent users"
        if plan.concurrency
        else f"{best['rate_per_s']:.3g} requests per second"
    )
    yield (
        f"Estimates for {plan.model} at {load}. The latency objectives (SLOs) on time to first token (TTFT) and time "
        f"per output token (TPOT) are: {_objectives_in_words(plan.objectives)}. Each row is from a simulated replay "
        f"of {best['requests']:,} requests, with {best['mean_prompt_tokens']:,.0f} prompt tokens and "
        f"{best['mean_output_tokens']:,.0f} output tokens on average. Its probability allows for the measured error of "
        "such estimates, and for the traffic's noise."
    )
    if plan.trace and not plan.concurrency:
        yield f"The trace lasts {best['trace_duration_s']:,.0f} s."
    if best["traffic_note"]:
        yield f"In the replay, {best['traffic_note']}."
    yield f"It assumes that {best['precision']}."
    if best["speculation"]:
        yield f"It speculates: {best['speculation']}."
    yield from plan.cards_taken()


def describe_shortfalls(dropped: list[Row]) -> Iterator[str]:
    """The one that came nearest first. One that holds for every GPU stands once."""
    for reason in dict.fromkeys(each["reason"] for each in dropped):
        yield from _paragraph(reason)


def describe_plan(plan: Plan, planned: Planned) -> Iterator[str]:
    options = planned.options.to_pylist()
    yield from (
        *_paragraph(_verdict(plan, options)),
        *_table(options),
        *_paragraph(*_basis(plan, options[0])),
    )
    for option in options:
        yield from _option(plan, option)
    yield from describe_shortfalls(planned.dropped)
    if planned.frontier.num_rows:
        yield from _frontier(planned.frontier.to_pylist())
    yield from _paragraph(
        f"Run the command once for each replica. The plan assumes that requests are {ROUTED[options[0]['routing']]}; "
        "--routing changes that.",
        "" if plan.frontier else "--frontier shows what each objective costs.",
    )
    yield from ("To replay the first option, put this in a study's config:", f"  {options[0]['config']}")
