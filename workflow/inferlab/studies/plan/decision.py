"""A plan's answer, in words."""

from typing import Any

from inferlab.planning.wording import (
    doubling,
    quick_start,
    saving_of,
    scaled_saving,
    scaling_evidence,
    title_of,
)
from inferlab.report.basis import assumptions, attainment, basis_weaknesses, fit_weaknesses
from inferlab.report.decision import Brief, Decision, Grave, Origin, Subject, Weakness, subject_of, traffic_of
from inferlab.report.ledger import Cited, Source
from inferlab.report.text import code, listed, stated_objectives
from inferlab.timings.catalog.errors import EXTRAPOLATED


def fleet_of(option: Cited) -> str:
    if option.has("prefill_gpu") and option["prefill_gpu"] != option["gpu"]:
        return (
            f"{option.number('gpus')} GPUs, of which {option.number('prefill_gpus')} × {option.name('prefill_gpu')} "
            f"prefill and the rest are {option.name('gpu')}"
        )
    return f"{option.number('gpus')} × {option.name('gpu')}"


def starting(row: Cited) -> str:
    """The commands of an option or an alternative, each with where it runs."""
    pools = {
        "prefill_command": ("prefill_replicas", "prefill "),
        "command": ("replicas", "decode " * row.has("prefill_command")),
    }
    parts = [
        row.name(command)
        + (
            f" for each of {row.number(count)} {kind}replicas"
            if row[count] > 1
            else f" for the {kind}replica" * bool(kind)
        )
        for command, (count, kind) in pools.items()
        if row.has(command)
    ]
    return listed(
        [*parts, *([f"{row.name('router_command')} in front"] if row.has("router_command") else [])]
    )


def comparison(row: Cited) -> str:
    if row.has("reason"):
        return f"{title_of(row.values)}: it was not tried. {row.quote('reason')}"
    return f"{title_of(row.values)}: {saving_of(row.values, row.number)}."


def distinct_reasons(dropped: Source) -> list[str]:
    """One that holds for every GPU stands once."""
    return [row.quote("reason") for row in {row["reason"]: row for row in dropped}.values()]


def _rate(option: Cited) -> str:
    return option.number("rate_per_s") + (" on average, in every hour" if option.has("fixed_gpus") else "")


def _saving(option: Cited) -> str:
    if not option.has("autoscale"):
        return option.quote("why_fixed")
    return f"{scaled_saving(option.values, option.number)} The autoscaler keeps {option.quote('autoscale')}."


def _might_just_do(option: Cited) -> str:
    if not option.has("lean_gpus"):
        return ""
    return (
        f"A fleet of {option.number('lean_gpus')} might just do, with a probability of "
        f"{option.number('lean_probability_pct')}."
    )


def _start(best: Cited) -> str:
    if not best.has("command"):
        return f"That is {best.number('replicas')} of the fitted server."
    if best.has("prefill_command") or best.has("router_command"):
        return f"Start it with {starting(best)}."
    each = "it" if best["replicas"] == 1 else f"each of {best.number('replicas')} replicas"
    return f"Start {each} with {best.name('command')}."


def _recommendation(best: Cited, objectives: dict[str, Any]) -> tuple[Brief, str]:
    cost = f", for {best.number('cost_per_hour')} per hour" if best.has("cost_per_hour") else ""
    cost += " on average" if cost and best.has("autoscale") else ""
    sure = "as tuned for a confidence" if best.has("autoscale") else "with a probability"
    holds = f"{sure} of {best.number('probability_pct')}"
    lead = "Scale up to" if best.has("autoscale") else "Order"
    brief = Brief(
        f"{lead} {fleet_of(best)}{cost}, to serve {_rate(best)}: it meets "
        f"{stated_objectives(objectives)} {holds}. {_saving(best)}".strip(),
        Origin.ESTIMATED,
        _might_just_do(best) or doubling(best.values, best.number),
        starting(best) if best.has("command") else "",
    )
    if best.has("cost_per_hour"):
        cost += f" or {best.number('cost_per_million_tokens')} for a million output tokens"
    answer = f"**{fleet_of(best)}**{cost}. At {_rate(best)}, it meets the objectives {holds}."
    sentences = answer, _saving(best), quick_start(best.values, best.number), _start(best)
    return brief, " ".join(filter(None, sentences))


def _choice(options: list[Cited], objectives: dict[str, Any]) -> tuple[Brief, str]:
    fleets = ", or ".join(map(fleet_of, options))
    sentence = (
        f"To serve {options[0].number('rate_per_s')} within {stated_objectives(objectives)}, with a probability of at "
        f"least {options[0].number('confidence_pct')}, it takes {fleets}."
    )
    if scaled := [row for row in options if row.has("autoscale")]:
        means = listed(f"{row.number('mean_gpus')} × {row.name('gpu')}" for row in scaled)
        sentence += f" Autoscaled, that is {means} on average."
    doubt = "None is recommended over the others, because no prices were given."
    return Brief(sentence, Origin.ESTIMATED, doubt), f"{sentence} {doubt} Give each its `price_per_gpu_hour`."


def _evidence(best: Cited, objectives: dict[str, Any]) -> list[str]:
    fleet = "a fixed fleet holds in the busiest hour" if best.has("fixed_gpus") else "it holds"
    evidence = [
        f"In a replay of {best.number('requests')} requests on {fleet_of(best)}, {attainment(best, objectives)}.",
        f"The probability allows for the traffic's noise, and for steps that take longer than estimated: by over "
        f"{best.number('step_time_high_pct')} in one case of twenty.",
        f"If the estimate is right, {fleet} with {best.number('headroom_pct')} more load, and what gives way first is "
        f"{best.quote('limit')}.",
    ]
    if best.has("autoscale"):
        evidence[1:1] = [*scaling_evidence(best.values, best.number), doubling(best.values, best.number)]
    return [*filter(None, evidence), *assumptions(best)]


def _weaknesses(options: list[Cited], is_fitted: bool) -> list[Weakness]:
    best = options[0]
    weaknesses: list[Weakness] = [] if is_fitted else ["Nothing was measured on these GPUs."]
    if carried := [row.name("gpu") for row in options if row.has("doubts") and EXTRAPOLATED in row["doubts"]]:
        weaknesses.append(
            Grave(
                f"For {listed(carried)}, this is an extrapolation",
                " from the fitted server, through the catalog.",
            )
        )
    if best["is_recommended"] and (
        unpriced := [row.name("gpu") for row in options[1:] if not row.has("cost_per_hour")]
    ):
        weaknesses.append(f"It was not compared with {listed(unpriced)}, for want of a `price_per_gpu_hour`.")
    if best["rejected_pct"] > 0:
        weaknesses.append(
            Grave(f"{best.number('rejected_pct')} of the requests are rejected", " as too long or empty.")
        )
    return [*weaknesses, *fit_weaknesses(best), *basis_weaknesses(best)]


def plan_decision(
    name: str, options: Source, dropped: Source, search: Source, architectures: Source
) -> Decision:
    question, plan = f"Which GPUs for the plan {code(name)}?", search.stamp["spec"]["plan"]
    traffic, objectives = traffic_of(search.stamp, is_drawn=not plan.get("trace")), plan["objectives"]
    if not (rows := options.rows()):
        reasons, model = (
            distinct_reasons(dropped),
            code(plan.get("model") or search.stamp["spec"].get("model") or plan["timings"]),
        )
        # Fitted timings that fail validation say nothing about any GPU.
        verdict = "No fleet was found" if plan.get("timings") else "None of these GPUs will do"
        return Decision(
            question=question,
            subject=Subject(model, listed(row.name("gpu") for row in dropped), traffic),
            brief=Brief(reasons[0], Origin.ESTIMATED),
            answer=f"{' '.join(reasons)} **{verdict}.**",
            evidence=["An estimate from the model's sizes and its latency model."],
            weaknesses=["No such fleet was measured."],
            rests_on=[options.name],
        )
    best = rows[0]
    brief, answer = _recommendation(best, objectives) if best["is_recommended"] else _choice(rows, objectives)
    compared = architectures.rows(gpu=best["gpu"])
    if saving := [row for row in compared if row.has("saved_gpus")]:
        most = comparison(max(saving, key=lambda row: row["saved_gpus"]))
        most += " That is for a fixed fleet in the busiest hour." if best.has("autoscale") else ""
        brief, answer = brief._replace(doubt=f"{brief.doubt} {most}".strip()), f"{answer} {most}"
    return Decision(
        question=question,
        subject=subject_of(search.stamp, traffic),
        brief=brief,
        answer=f"{answer} {_might_just_do(best)}".strip() if best["is_recommended"] else answer,
        evidence=[*_evidence(best, objectives), *map(comparison, compared)],
        weaknesses=_weaknesses(rows, bool(plan.get("timings"))),
        rests_on=[options.name],
    )
