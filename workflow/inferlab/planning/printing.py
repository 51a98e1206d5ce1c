"""A plan for a terminal."""

import textwrap
from collections.abc import Iterator

import pandas as pd

from inferlab.planning.settings import Plan
from inferlab.records.tables import Row
from inferlab.report.text import objectives_in_words
from inferlab.scenario.deployment import ROUTED
from inferlab.scenario.objectives import Objectives
from inferlab.scenario.tables import NOTABLE_BEYOND_PCT

TPOTS = ("p50_tpot_s", "p99_tpot_s")  # null where every answer is one token


def _or_dash(value: float, style: str) -> str:
    return "-" if pd.isna(value) else format(value, style)


def _table(options: list[Row]) -> list[str]:
    rows = [
        {
            "GPU": each["gpu"],
            "GPUs": each["gpus"],
            "Replicas": each["replicas"],
            "TP/DP/EP": "/".join(str(each[f"{kind}_parallel"]) for kind in ("tensor", "data", "expert")),
            "Within limits": f"{each['attainment_pct']:.1f}%",
            "TTFT p50/p99 (s)": f"{each['p50_ttft_s']:.2f}/{each['p99_ttft_s']:.2f}",
            "TPOT p50/p99 (ms)": "/".join(f"{1e3 * each[name]:.0f}" if each[name] else "-" for name in TPOTS),
            "Headroom": f"{each['headroom_pct']:.0f}%",
            "Cost/hour": _or_dash(each["cost_per_hour"], ",.2f"),
            "Cost/M output tokens": _or_dash(each["cost_per_million_tokens"], "#.3g"),
        }
        for each in options
    ]
    return str(pd.DataFrame(rows).to_string(index=False)).splitlines()


def _about(option: Row) -> str:
    slower = f"If steps take {option['step_time_high_pct']:.0f}% longer, which is the cautious end of the estimate,"
    sentences = [f"{option['gpu']}: its load is limited by {option['limit']}."]
    if pd.isna(option["cautious_gpus"]):
        sentences.append(f"{slower} no number of these replicas meets the objectives.")
    elif pd.isna(option["cautious_cost_per_hour"]):
        sentences.append(f"{slower} it needs about {option['cautious_gpus']:.0f} of these GPUs.")
    else:
        sentences.append(
            f"{slower} it needs about {option['cautious_gpus']:.0f} of these GPUs, at "
            f"{option['cautious_cost_per_hour']:,.2f} per hour."
        )
    if option["rejected_pct"]:
        sentences.append(f"{option['rejected_pct']:.2g}% of the requests are rejected as too long or empty.")
    if option["beyond_range_pct"] >= NOTABLE_BEYOND_PCT:
        sentences.append(
            f"{option['beyond_range_pct']:.0f}% of its steps are larger than any that was timed."
        )
    sentences += [f"Note that {option[name]}." for name in ("doubts", "estimated") if pd.notna(option[name])]
    return " ".join(sentences)


def _objectives_in_words(objectives: Objectives) -> str:
    words = objectives_in_words(objectives.model_dump())
    return (
        words
        if len(objectives.goals()) > 1
        else f"{words} for {objectives.attainment_pct:g}% of the requests"
    )


def describe_plan(plan: Plan, options: list[Row], dropped: list[Row]) -> Iterator[str]:
    best, objectives = options[0], plan.objectives
    load = f"{best['rate_per_s']:.3g} requests per second"
    if plan.concurrency:
        load = f"{plan.concurrency:,} concurrent users"
    heading = (
        f"Estimates for {plan.model} at {load}. The latency objectives (SLOs) on time to first token (TTFT) and time "
        f"per output token (TPOT) are: {_objectives_in_words(objectives)}. Each row is confirmed by a simulated replay "
        f"of {best['requests']:,} requests, with {best['mean_prompt_tokens']:,.0f} prompt tokens and "
        f"{best['mean_output_tokens']:,.0f} output tokens on average."
    )
    if plan.trace and not plan.concurrency:
        heading += f" The trace lasts {best['trace_duration_s']:,.0f} s."
    if best["traffic_note"]:
        heading += f" In the replay, {best['traffic_note']}."
    heading += f" It assumes that {best['precision']}."
    if best["speculation"]:
        heading += f" It speculates: {best['speculation']}."
    if unpriced := [each["gpu"] for each in options if pd.isna(each["cost_per_hour"])]:
        heading += f" No price was given for {', '.join(unpriced)}, where the number of GPUs sets the rank."
    yield from (*textwrap.wrap(heading, 120), "", *_table(options))
    for option in options:
        yield from ("", *textwrap.wrap(_about(option), 120), f"  {option['command']}")
    for each in dropped:
        yield from ("", *textwrap.wrap(each["reason"], 120))
    yield from (
        "",
        *textwrap.wrap(
            f"Run the command once for each replica. The plan assumes that requests are {ROUTED[best['routing']]}; "
            "--routing changes that.",
            120,
        ),
    )
    yield from ("To replay the first option, put this in a study's config:", f"  {best['config']}")
