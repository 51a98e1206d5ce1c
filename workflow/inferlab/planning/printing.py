"""A plan for a terminal."""

import textwrap
from collections.abc import Iterator

import pandas as pd

from inferlab.planning.settings import Plan
from inferlab.records.tables import Row
from inferlab.scenario.tables import FEW_REQUESTS, NOTABLE_BEYOND_PCT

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
            "Meet": f"{each['attainment_pct']:.1f}%",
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


def describe_plan(plan: Plan, options: list[Row], dropped: list[Row]) -> Iterator[str]:
    best, objectives = options[0], plan.objectives
    names = {
        "ttft_s": "time to first token (TTFT)",
        "tpot_s": "time per output token (TPOT)",
        "e2e_s": "latency",
    }
    limits = [
        f"a {name} within {limit:g} s" for key, name in names.items() if (limit := getattr(objectives, key))
    ]
    heading = (
        f"Estimates for {plan.model} at {best['rate_per_s']:.3g} requests per second, of which "
        f"{objectives.attainment_pct:g}% must have {' and '.join(limits) or 'an answer'}. Each row is confirmed by a "
        f"simulated replay of all {best['requests']:,} requests, which last {best['trace_duration_s']:,.0f} s and have "
        f"{best['mean_prompt_tokens']:,.0f} prompt tokens and {best['mean_output_tokens']:,.0f} output tokens on "
        f"average. It assumes that {best['precision']}."
    )
    if best["speculation"]:
        heading += f" It speculates: {best['speculation']}."
    if best["requests"] < FEW_REQUESTS:
        heading += " So short a trace may end before the servers are as busy as they would get."
    if unpriced := [each["gpu"] for each in options if pd.isna(each["cost_per_hour"])]:
        heading += f" No price was given for {', '.join(unpriced)}, where the number of GPUs sets the rank."
    yield from (*textwrap.wrap(heading, 120), "", *_table(options))
    for option in options:
        yield from ("", *textwrap.wrap(_about(option), 120), f"  {option['command']}")
    for each in dropped:
        yield from ("", *textwrap.wrap(each["reason"], 120))
    yield from ("", "Run the command once for each replica, and deal requests to them in turn.")
    yield from ("To replay the first option, put this in a study's config:", f"  {best['config']}")
