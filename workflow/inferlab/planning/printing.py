"""A plan for a terminal."""

import textwrap
from collections.abc import Iterator
from functools import partial

import pandas as pd

from inferlab.planning.fleets import Planned
from inferlab.planning.settings import Plan
from inferlab.planning.wording import (
    doubling,
    quick_start,
    saving_of,
    scaled_saving,
    scaling_evidence,
    title_of,
)
from inferlab.records.tables import Row
from inferlab.report.text import LATENCY_NAMES, format_number, listed, objectives_in_words, unit_of
from inferlab.scenario.routing import ROUTED
from inferlab.scenario.tables import NOTABLE_BEYOND_PCT

TPOTS = ("p50_tpot_s", "p99_tpot_s")  # null where every answer is one token
WIDTH = 120


def _paragraph(*sentences: str) -> list[str]:
    return [*textwrap.wrap(" ".join(filter(None, sentences)), WIDTH, break_on_hyphens=False), ""]


def _as_table(rows: list[Row]) -> list[str]:
    return [*str(pd.DataFrame(rows).to_string(index=False)).splitlines(), ""]


def _or_dash(value: float | None, style: str) -> str:
    return "-" if value is None else format(value, style)


def _number(row: Row, column: str) -> str:
    return format_number(row[column], unit_of(column))


def _table(options: list[Row]) -> list[str]:
    return _as_table(
        [
            {
                "GPU": each["gpu"],
                "GPUs": each["gpus"],
                **({"Mean GPUs": f"{each['mean_gpus']:.2f}"} if each["mean_gpus"] else {}),
                "Replicas": f"{each['prefill_replicas']}P+{each['replicas']}D"
                if each["prefill_replicas"]
                else each["replicas"],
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
    price = None if _has_two_kinds(option) else option["price_per_gpu_hour"]
    return f"{gpus} GPU{'s' * (gpus > 1)}" + (f" ({price * gpus:,.2f} per hour)" if price else "")


def _has_two_kinds(option: Row) -> bool:
    return bool(option["prefill_gpu"]) and option["prefill_gpu"] != option["gpu"]


def _fleet(option: Row) -> str:
    if not _has_two_kinds(option):
        return f"{option['gpus']} × {option['gpu']}"
    decoding = option["gpus"] - option["prefill_gpus"]
    return f"{option['prefill_gpus']} × {option['prefill_gpu']} to prefill and {decoding} × {option['gpu']} to decode"


def _verdict(plan: Plan, options: list[Row]) -> str:
    best = options[0]
    if not best["is_recommended"]:
        return (
            f"Each of these fleets meets the objectives with a probability of at least {plan.confidence_pct:g}%. "
            "None is recommended over the others, because no prices were given: add them as --gpu NAME=PRICE."
        )
    lead, on_average = ("Scale up to", " on average") if best["autoscale"] else ("Order", "")
    cost = f", for {best['cost_per_hour']:,.2f} per hour{on_average}" if best["cost_per_hour"] else ""
    holds = "That fleet meets the objectives with an estimated probability"
    holds = "It is tuned to meet the objectives with a confidence" if best["autoscale"] else holds
    verdict = f"{lead} {_fleet(best)}{cost}. {holds} of {best['probability_pct']:.0f}%."
    if best["fixed_gpus"]:
        verdict += f" {best['why_fixed'] or scaled_saving(best, partial(_number, best))}"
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
    when = "as a fixed fleet in the busiest hour, " if option["fixed_gpus"] else ""
    yield f"{option['gpu']}: {when}under more load, what gives way first is {option['limit']}."
    if _has_two_kinds(option):
        yield f"It is {_fleet(option)}."
    yield from _spares(plan, option)
    if option["rejected_pct"]:
        yield f"{option['rejected_pct']:.2g}% of the requests are rejected as too long or empty."
    if option["beyond_range_pct"] >= NOTABLE_BEYOND_PCT:
        yield f"{option['beyond_range_pct']:.0f}% of its steps are larger than any that was timed."
    yield from (f"Note that {option[name]}." for name in ("doubts", "estimated") if option[name])


def _commands(row: Row) -> Iterator[str]:
    if row["prefill_command"]:
        yield from (
            "  # on each prefill replica",
            f"  {row['prefill_command']}",
            "  # on each decode replica",
        )
    if row["command"]:
        yield f"  {row['command']}"
    if row["router_command"]:
        yield from ("  # in front of them", f"  {row['router_command']}")
    elif row["prefill_command"]:
        yield "  # in front of them: your router, set up for two pools as its own manual says"


def _alternative(row: Row) -> Iterator[str]:
    if row["reason"]:
        yield from _paragraph(f"- {title_of(row)}: it was not tried.", row["reason"])[:-1]
        return
    saving = saving_of(row, lambda name: format(row[name], ",.2f" if name == "saved_per_hour" else ",d"))
    yield from (*_paragraph(f"- {title_of(row)}: {saving}.")[:-1], *_commands(row))


def _architectures(rows: list[Row], is_scaled: bool) -> Iterator[str]:
    for gpu in dict.fromkeys(row["gpu"] for row in rows):
        yield f"On {gpu}{', for a fixed fleet in the busiest hour' * is_scaled}, with one change at a time:"
        yield from (line for row in rows if row["gpu"] == gpu for line in _alternative(row))
        yield ""
    margins = sorted(round(row["margin_pct"]) for row in rows)
    more = " to ".join(dict.fromkeys(f"{each}%" for each in (margins[0], margins[-1])))
    yield from _paragraph(
        f"A saving is shown only if the smaller fleet also carries {more} more load, which is "
        "the error of these models. --routing, --pools and --engine search each in full."
    )


def _scaling(option: Row, is_in_the_verdict: bool) -> Iterator[str]:
    number = partial(_number, option)
    if not is_in_the_verdict:
        yield option["why_fixed"] or scaled_saving(option, number)
    if option["autoscale"]:
        yield f"The autoscaler keeps {option['autoscale']}."
        yield from scaling_evidence(option, number)
    yield from (quick_start(option, number), doubling(option, number))


def _option(plan: Plan, option: Row) -> Iterator[str]:
    if option["fixed_gpus"] and (
        scaling := " ".join(filter(None, _scaling(option, option["is_recommended"])))
    ):
        yield from _paragraph(f"{option['gpu']}: {scaling[0].lower()}{scaling[1:]}")
    yield from (*_paragraph(*_about(plan, option))[:-1], *_commands(option))
    if option["lean_gpus"]:
        is_alike = option["lean_command"] == option["command"]
        split = f", of which {count} prefill," if (count := option["lean_prefill_gpus"]) else ""
        yield (
            f"{_costing(option, option['lean_gpus'])}{split} might just do, with a probability of "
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


def _basis(plan: Plan, best: Row) -> Iterator[str]:
    load = (
        f"{plan.concurrency:,} concurrent users"
        if plan.concurrency
        else f"{best['rate_per_s']:.3g} requests per second"
    )
    yield (
        f"Estimates for {plan.model} at {load}. The latency objectives (SLOs) on time to first token (TTFT) and time "
        f"per output token (TPOT) are: {objectives_in_words(plan.objectives.model_dump())}. Each row is from a "
        f"simulated replay of {best['requests']:,} requests, with {best['mean_prompt_tokens']:,.0f} prompt tokens and "
        f"{best['mean_output_tokens']:,.0f} output tokens on average. Its probability allows for the measured error of "
        "such estimates, and for the traffic's noise."
    )
    if best["fixed_gpus"]:
        yield f"The traffic lasts {best['trace_duration_s'] / 3600:.3g} hours, and each hour is judged by itself too."
    elif plan.trace and not plan.concurrency:
        yield f"The trace lasts {best['trace_duration_s']:,.0f} s."
    if best["traffic_note"]:
        yield f"In the replay, {best['traffic_note']}."
    yield f"It assumes that {best['precision']}."
    if best["max_tokens"]:
        yield f"It assumes that clients allow answers of {best['max_tokens']:,} tokens; --max-tokens changes that."
    if best["prefill_replicas"]:
        yield f"It assumes {best['kv_link_bandwidth_gb_per_s']:g} GB/s a GPU between the pools; --kv-link changes that."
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
    if planned.architectures.num_rows:
        yield from _architectures(planned.architectures.to_pylist(), bool(plan.autoscalers()))
    if planned.frontier.num_rows:
        yield from _frontier(planned.frontier.to_pylist())
    yield from _paragraph(
        f"Run the command once for each replica. The plan assumes that requests are {ROUTED[options[0]['routing']]}; "
        "--routing changes that.",
        "--manifests FOLDER writes the Kubernetes manifests.",
        "" if plan.frontier else "--frontier shows what each objective costs.",
    )
    yield from ("To replay the first option, put this in a study's config:", f"  {options[0]['config']}")
