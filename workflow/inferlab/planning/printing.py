"""A plan for a terminal."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from inferlab.planning.settings import Plan
from inferlab.planning.wording import (
    card_name,
    doubling,
    quick_start,
    saving_of,
    scaled_saving,
    scaling_evidence,
    title_of,
)
from inferlab.records.tables import Row
from inferlab.report.decision import Brief
from inferlab.report.terminal import markdown_lines, paragraph, table
from inferlab.report.text import LATENCY_NAMES, format_number, markdown_table, objectives_in_words, unit_of
from inferlab.scenario.routing import ROUTED
from inferlab.scenario.tables import NOTABLE_BEYOND_PCT

if TYPE_CHECKING:
    from inferlab.planning.fleets import Planned


def _paragraph(*sentences: str) -> list[str]:
    return [*paragraph(*sentences), ""]


def _as_table(rows: list[Row], keys: int = 1) -> list[str]:
    headers = list(dict.fromkeys(name for row in rows for name in row))
    return [*table(headers, ([str(row.get(name, "-")) for name in headers] for row in rows), keys), ""]


def _number(row: Row, column: str) -> str:
    return "-" if row[column] is None else format_number(row[column], unit_of(column))


def _answer(brief: Brief) -> Iterator[str]:
    """As on the report's first page."""
    options = markdown_table(*brief.table) if brief.table else ""
    return markdown_lines(f"### {brief.verdict}\n\n{brief.sentence} {brief.doubt}\n\n{options}")


def _details(option: Row) -> Row:
    pools = f"{option['prefill_replicas']}P+{option['replicas']}D"
    return {
        "GPU": card_name(option["gpu"]),
        "Replicas": pools if option["prefill_replicas"] else option["replicas"],
        "TP/DP/EP": "/".join(str(option[f"{kind}_parallel"]) for kind in ("tensor", "data", "expert")),
        "Median TTFT": _number(option, "p50_ttft_s"),
        "Median TPOT": _number(option, "p50_tpot_s"),
        "Headroom": f"{option['headroom_pct']:.0f}%",
        "Cost/M output tokens": _number(option, "cost_per_million_tokens"),
    }


def _costing(option: Row, gpus: int) -> str:
    price = None if _has_two_kinds(option) else option["price_per_gpu_hour"]
    return f"{gpus} GPU{'s' * (gpus > 1)}" + (f" ({price * gpus:,.2f} per hour)" if price else "")


def _has_two_kinds(option: Row) -> bool:
    return bool(option["prefill_gpu"]) and option["prefill_gpu"] != option["gpu"]


def _spares(plan: Plan, option: Row) -> Iterator[str]:
    nodes = f"{option['nodes']} node{'s' * (option['nodes'] > 1)} of {option['node_gpus']}"
    if option["whole_node_gpus"] == option["gpus"]:
        yield f"It fills {nodes}."
    else:
        yield f"In whole nodes it is {nodes}, or {_costing(option, option['whole_node_gpus'])}."
    if plan.survive:
        yield f"It still serves its peak with a {plan.survive} lost."
    if not option["replica_loss_gpus"]:
        yield "No number of these replicas meets the SLOs in the busiest five minutes, judged alone."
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
    yield f"{card_name(option['gpu'])}: {when}the first bottleneck under more load is {option['limit']}."
    if _has_two_kinds(option):
        yield f"Of its GPUs, {option['prefill_gpus']} are {card_name(option['prefill_gpu'])} for prefill."
    yield from _spares(plan, option)
    if option["rejected_pct"]:
        yield f"{option['rejected_pct']:.2g}% of the requests are rejected as too long or empty."
    if option["beyond_range_pct"] >= NOTABLE_BEYOND_PCT:
        yield f"{option['beyond_range_pct']:.0f}% of its steps are beyond the latency model's measured range."
    yield from (f"Note that {option[name]}." for name in ("doubts", "estimated") if option[name])


def command_lines(row: Row) -> Iterator[str]:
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
        yield from paragraph(f"{title_of(row)}: it was not tried.", row["reason"], lead="- ")
        return
    saving = saving_of(row, lambda name: format(row[name], ",.2f" if name == "saved_per_hour" else ",d"))
    yield from (*paragraph(f"{title_of(row)}: {saving}.", lead="- "), *command_lines(row))


def _architectures(rows: list[Row], is_scaled: bool) -> Iterator[str]:
    for gpu in dict.fromkeys(row["gpu"] for row in rows):
        when = ", for a fixed fleet in the busiest hour" * is_scaled
        yield from paragraph(f"On {card_name(gpu)}{when}, with one change at a time:")
        yield from (line for row in rows if row["gpu"] == gpu for line in _alternative(row))
        yield ""
    margins = sorted(round(row["margin_pct"]) for row in rows)
    more = " to ".join(dict.fromkeys(f"{each}%" for each in (margins[0], margins[-1])))
    yield from _paragraph(
        f"A saving is shown only if the smaller fleet also carries {more} more load, which is "
        "the simulation's error. --routing, --pools and --engine search each in full."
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
        yield from _paragraph(f"{card_name(option['gpu'])}: {scaling[0].lower()}{scaling[1:]}")
    yield from (*paragraph(*_about(plan, option)), *command_lines(option))
    if option["lean_gpus"]:
        is_alike = option["lean_command"] == option["command"]
        split = f", of which {count} prefill," if (count := option["lean_prefill_gpus"]) else ""
        yield from paragraph(
            f"{_costing(option, option['lean_gpus'])}{split} would meet the SLOs with a probability of "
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
        own = by_limit.setdefault((objective, limit), {"SLO": objective, "Limit": limit})
        own[card_name(row["gpu"])] = f"{row['gpus']}{cost}" if row["gpus"] else "none"
    return [
        "The GPUs (and the cost per hour) if one SLO were changed:",
        *_as_table(list(by_limit.values()), keys=2),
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
        f"simulation of {best['requests']:,} requests, with {best['mean_prompt_tokens']:,.0f} prompt tokens and "
        f"{best['mean_output_tokens']:,.0f} output tokens on average. Its probability allows for the measured error of "
        "such estimates, and for the traffic's noise."
    )
    if best["fixed_gpus"]:
        yield f"The traffic lasts {best['trace_duration_s'] / 3600:.3g} hours, and each hour is judged by itself too."
    elif plan.trace and not plan.concurrency:
        yield f"The trace lasts {best['trace_duration_s']:,.0f} s."
    if best["traffic_note"]:
        yield f"In the simulation, {best['traffic_note']}."
    yield f"It assumes that {best['precision']}."
    if best["max_tokens"]:
        yield f"It assumes that clients allow outputs of {best['max_tokens']:,} tokens; --max-tokens changes that."
    if best["prefill_replicas"]:
        yield f"It assumes {best['kv_link_bandwidth_gb_per_s']:g} GB/s per GPU between the pools (--kv-link)."
    if best["speculation"]:
        yield f"It uses speculative decoding: {best['speculation']}."
    yield from plan.cards_taken()


def describe_shortfalls(dropped: list[Row]) -> Iterator[str]:
    """The one that came nearest first. One that holds for every GPU stands once."""
    for reason in dict.fromkeys(each["reason"] for each in dropped):
        yield from _paragraph(reason)


def describe_plan(plan: Plan, planned: "Planned", brief: Brief, writes_manifests: bool) -> Iterator[str]:
    options = planned.options.to_pylist()
    yield from (
        *_answer(brief),
        *_as_table(list(map(_details, options))),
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
        "" if writes_manifests else "--manifests FOLDER writes the Kubernetes manifests.",
        "" if plan.frontier else "--frontier shows what each SLO costs.",
    )
    yield from ("To simulate the first option, put this in a study's config:", f"  {options[0]['config']}")
