"""A plan on the first page: what to order, what that costs and how sure it is."""

from inferlab.planning.settings import Plan
from inferlab.planning.wording import doubling
from inferlab.report.decision import Brief, Origin, Rank, Table
from inferlab.report.latencies import latency_columns
from inferlab.report.ledger import Cited, Source
from inferlab.report.section import Column, table_of
from inferlab.report.text import listed
from inferlab.studies.plan.architecture_decision import architecture_answer, cheaper_change
from inferlab.studies.plan.fleet_words import card_of, fleet_of, has_two_kinds


def might_just_do(option: Cited) -> str:
    if not option.has("lean_gpus"):
        return ""
    smaller = option.counted(
        *(("lean_gpus", "GPU") if option.has("command") else ("lean_replicas", "replica"))
    )
    return f"With {smaller} and no other change, the probability would be {option.number('lean_probability_pct')}."


def _verdict(options: list[Cited], architectures: Source) -> str:
    best = options[0]
    if not best["is_recommended"]:
        fleets = " or ".join(map(fleet_of, options)) if len(options) == 2 else "the cheapest of these fleets"
        return f"Order {fleets}"
    if not best.has("autoscale"):
        return f"{'Order' if best.has('command') else 'Run'} {fleet_of(best)}{cheaper_change(options, architectures)}"
    replicas = f"Autoscale between {best.number('min_replicas')} and {best.number('max_replicas')} replicas"
    return f"{replicas}, on up to {fleet_of(best)}" if best.has("command") else replicas


def _layout(best: Cited) -> str:
    if best.has("prefill_replicas"):
        return (
            f", as {best.number('prefill_replicas')} prefill and {best.number('replicas')} decode replicas,"
        )
    is_one_each = best["replicas"] == best["gpus"] or not best.has("command")
    return "" if is_one_each else f", as {best.counted('replicas', 'replica')},"


def _at_its_price(best: Cited) -> str:
    return (
        "At the prices given"
        if has_two_kinds(best)
        else f"At {best.number('price_per_gpu_hour')} per GPU-hour"
    )


def _cost(best: Cited) -> str:
    return f"{best.number('cost_per_hour')} per hour, or {best.number('cost_per_month')} per month"


def _fixed_fleet(best: Cited) -> str:
    if best.has("cost_per_hour"):
        sentence = f"{_at_its_price(best)}, a fleet of {fleet_of(best)}{_layout(best)} costs {_cost(best)}."
    else:
        sentence = f"No price was given, so the cost of {fleet_of(best)}{_layout(best)} is not known."
    if best.has("command") and best.has("replica_loss_gpus") and best["replica_loss_gpus"] > best["gpus"]:
        sentence += f" To serve the peak with a replica lost takes {best.number('replica_loss_gpus')} GPUs."
    return sentence + " Autoscaling is not worth it for this traffic." * best.has("why_fixed")


def _scaled_fleet(best: Cited) -> str:
    uses = (
        f"With a cold start of {best.number('cold_start_s')}, the autoscaler uses {best.number('mean_gpus')} GPUs on "
        f"average, which saves {best.number('saving_pct')} compared with a fixed fleet of {best.number('fixed_gpus')}."
    )
    if not best.has("cost_per_hour"):
        return f"{uses} No price was given, so the cost is not known."
    return f"{uses} {_at_its_price(best)}, that costs {_cost(best)}."


def _sentence(options: list[Cited]) -> str:
    best = options[0]
    if not best["is_recommended"]:
        sentence = (
            f"No prices were given, so the costs of {listed(map(fleet_of, options))} are not known, and none of these "
            "fleets is recommended over another."
        )
        return sentence + " With autoscaling, each count is the peak." * any(
            each.has("autoscale") for each in options
        )
    sentence = _scaled_fleet(best) if best.has("autoscale") else _fixed_fleet(best)
    if unpriced := [card_of(row) for row in options[1:] if not row.has("cost_per_hour")]:
        return f"{sentence} No price was given for {listed(unpriced)}, which may cost less."
    return sentence


def _doubt(options: list[Cited]) -> str:
    best = options[0]
    if not best["is_recommended"]:
        return f"Each fleet meets the SLOs with a probability of at least {best.number('confidence_pct')}."
    if best.has("autoscale"):
        sure = f"It is tuned to meet the SLOs in every hour with a probability of {best.number('probability_pct')}."
        return f"{sure} {doubling(best.values, best.number)}".strip()
    sure = f"The fleet meets the SLOs with a probability of {best.number('probability_pct')}."
    return f"{sure} {might_just_do(best)}".strip()


def _table(plan: Plan, options: list[Cited]) -> Table:
    is_scaled = any(row.has("autoscale") for row in options)
    columns: dict[str, Column] = {"GPU": card_of, "Peak GPUs" if is_scaled else "GPUs": "gpus"}
    if is_scaled:
        columns["Mean GPUs"] = "mean_gpus"
    if options[0].has("cost_per_hour"):
        columns |= {"Cost per hour": "cost_per_hour", "Cost per month": "cost_per_month"}
    columns |= latency_columns(plan.objectives)
    return table_of(options, columns | {"Probability": "probability_pct"})


def brief_of(name: str, plan: Plan, options: list[Cited], architectures: Source) -> Brief:
    return Brief(
        f"{_sentence(options)} {architecture_answer(plan, options, architectures)}".strip(),
        Origin.ESTIMATED,
        verdict=_verdict(options, architectures),
        doubt=_doubt(options),
        rank=Rank.ORDER,
        objectives=plan.objectives.model_dump(),
        table=_table(plan, options),
        figure=f"day-{name}" if options[0].has("autoscale") else f"plan-{name}",
    )


def brief_without_a_fleet(plan: Plan, dropped: Source) -> Brief:
    """The GPU that came nearest is first. A fitted latency model that fails validation says nothing about any GPU."""
    rows = list({row["gist"]: row for row in dropped}.values())
    return Brief(
        rows[0].quote("gist"),
        Origin.ESTIMATED,
        verdict="No fleet was found" if plan.timings else "None of these GPUs will do",
        rank=Rank.ORDER,
        objectives=plan.objectives.model_dump(),
        table=table_of(rows[1:], {"Other GPU": card_of, "Why not": lambda row: row.quote("gist")})
        if rows[1:]
        else None,
    )
