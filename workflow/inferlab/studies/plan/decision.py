"""A plan's answer, in words."""

from inferlab.planning.settings import Plan
from inferlab.planning.wording import (
    doubling,
    quick_start,
    saving_of,
    scaled_saving,
    scaling_evidence,
    title_of,
)
from inferlab.records.stamp import Stamp
from inferlab.report.basis import assumptions, attainment, basis_weaknesses, fit_weaknesses
from inferlab.report.decision import Decision, Grave, Subject, Weakness, subject_of, traffic_of
from inferlab.report.ledger import Cited, Source
from inferlab.report.text import code, listed, model_name
from inferlab.studies.plan.architecture_decision import noun_of
from inferlab.studies.plan.brief_decision import brief_of, brief_without_a_fleet, might_just_do
from inferlab.studies.plan.fleet_words import card_of, fleet_of, starting
from inferlab.timings.catalog.errors import EXTRAPOLATED

NOT_MEASURED = Grave("Nothing was measured on these GPUs", ": the numbers come from a simulation.")


def comparison(row: Cited) -> str:
    if row.has("reason"):
        return f"{title_of(row.values)}: it was not tried. {row.quote('reason')}"
    return f"{title_of(row.values)}: {saving_of(row.values, row.number)}."


def _comparisons(rows: list[Cited]) -> list[str]:
    """Those that save nothing share one sentence."""
    told = [comparison(row) for row in rows if row.has("reason") or row.has("saved_gpus")]
    others = [noun_of(row["change"]) for row in rows if not (row.has("reason") or row.has("saved_gpus"))]
    return (
        [*told, f"No saving beyond the simulation's error was found with {listed(others)}."]
        if others
        else told
    )


def distinct_reasons(dropped: Source) -> list[str]:
    """One that holds for every GPU stands once."""
    return [row.quote("reason") for row in {row["reason"]: row for row in dropped}.values()]


def _rate(option: Cited) -> str:
    return option.number("rate_per_s") + (" on average" if option.has("fixed_gpus") else "")


def _saving(option: Cited) -> str:
    if not option.has("autoscale"):
        return option.quote("why_fixed")
    return f"{scaled_saving(option.values, option.number)} The autoscaler keeps {option.quote('autoscale')}."


def _start(best: Cited) -> str:
    if not best.has("command"):
        return ""
    if best.has("prefill_command") or best.has("router_command"):
        return f"Start it with {starting(best)}."
    each = "it" if best["replicas"] == 1 else f"each of {best.number('replicas')} replicas"
    return f"Start {each} with {best.name('command')}."


def _recommendation(best: Cited) -> str:
    cost = ""
    if best.has("cost_per_hour"):
        cost = (
            f", for {best.number('cost_per_hour')} per hour{' on average' * best.has('autoscale')}, or "
            f"{best.number('cost_per_million_tokens')} per million output tokens"
        )
    holds = "is tuned to meet" if best.has("autoscale") else "meets"
    sentences = (
        f"**{'Up to ' * best.has('autoscale')}{fleet_of(best)}**{cost}.",
        f"At {_rate(best)}, it {holds} the SLOs with a probability of {best.number('probability_pct')}.",
        might_just_do(best),
        _saving(best),
        quick_start(best.values, best.number),
        _start(best),
    )
    return " ".join(filter(None, sentences))


def _choice(options: list[Cited]) -> str:
    answer = (
        f"To serve {_rate(options[0])} within the SLOs, with a probability of at least "
        f"{options[0].number('confidence_pct')}, it takes **{', or '.join(map(fleet_of, options))}**."
    )
    if scaled := [row for row in options if row.has("autoscale")]:
        means = listed(f"{row.number('mean_gpus')} {card_of(row)}" for row in scaled)
        answer += f" Autoscaled, that is {means} GPUs on average."
    return f"{answer} To have them ranked, give each GPU its `price_per_gpu_hour`."


def _evidence(best: Cited, plan: Plan) -> list[str]:
    fleet = "a fixed fleet holds in the busiest hour" if best.has("fixed_gpus") else "it holds"
    evidence = [
        f"In a simulation of {best.number('requests')} requests on {fleet_of(best)}, "
        f"{attainment(best, plan.objectives.model_dump())}.",
        f"The probability allows for random variation in the traffic, and for the latency model's error: in one case "
        f"of twenty, steps take over {best.number('step_time_high_pct')} longer than estimated.",
        f"If the estimate is right, {fleet} with {best.number('headroom_pct')} more load, and the first bottleneck is "
        f"{best.quote('limit')}.",
    ]
    if best.has("autoscale"):
        evidence[1:1] = [*scaling_evidence(best.values, best.number), doubling(best.values, best.number)]
    return [*filter(None, evidence), *assumptions(best)]


def _weaknesses(options: list[Cited], is_fitted: bool) -> list[Weakness]:
    best = options[0]
    weaknesses: list[Weakness] = [] if is_fitted else [NOT_MEASURED]
    if carried := [card_of(row) for row in options if row.has("doubts") and EXTRAPOLATED in row["doubts"]]:
        weaknesses.append(
            Grave(
                f"Nothing was measured for the fleet of {listed(carried)} GPUs, which is an extrapolation",
                " from the fitted server, through NVIDIA's kernel timings.",
            )
        )
    if best["is_recommended"] and (
        unpriced := [card_of(row) for row in options[1:] if not row.has("cost_per_hour")]
    ):
        weaknesses.append(
            f"It was not compared with {listed(unpriced)}, since no `price_per_gpu_hour` was given."
        )
    if best["rejected_pct"] > 0:
        weaknesses.append(
            Grave(f"{best.number('rejected_pct')} of the requests are rejected", " as too long or empty.")
        )
    return [*weaknesses, *fit_weaknesses(best), *basis_weaknesses(best)]


def _subject(plan: Plan, options: list[Cited], stamp: Stamp, traffic: str) -> Subject:
    best = options[0]
    load = "from " + code(f"{plan.concurrency} concurrent users") if plan.concurrency else f"at {_rate(best)}"
    workload = (
        f"{traffic} {load}, with a mean of {best.number('mean_prompt_tokens')} prompt tokens and "
        f"{best.number('mean_output_tokens')} output tokens"
    )
    meant = options[:1] if best["is_recommended"] else options
    if any(row.has("command") for row in meant):
        return subject_of(stamp, workload)._replace(hardware=listed(map(card_of, meant)))
    measured = [each for each in stamp["measured_on"] if each["device"] not in ("catalog", "described")]
    return subject_of(stamp | {"measured_on": measured}, workload)


def plan_decision(
    name: str, plan: Plan, options: Source, dropped: Source, search: Source, architectures: Source
) -> Decision:
    question = f"Which GPUs for the plan {code(name)}?"
    traffic = traffic_of(search.stamp, is_drawn=not plan.trace)
    if not (rows := options.rows()):
        model = code(model_name(plan.model or search.stamp["spec"].get("model") or str(plan.timings)))
        brief = brief_without_a_fleet(plan, dropped)
        return Decision(
            question=question,
            subject=Subject(model, listed(map(card_of, dropped)), traffic),
            brief=brief,
            answer=f"**{brief.verdict}.** {' '.join(distinct_reasons(dropped))}",
            evidence=["An estimate from the model's sizes and its latency model."],
            weaknesses=["No such fleet was measured." if plan.timings else NOT_MEASURED],
            rests_on=[options.name],
        )
    best = rows[0]
    return Decision(
        question=question,
        subject=_subject(plan, rows, search.stamp, traffic),
        brief=brief_of(name, plan, rows, architectures),
        answer=_recommendation(best) if best["is_recommended"] else _choice(rows),
        evidence=[*_evidence(best, plan), *_comparisons(architectures.rows(gpu=best["gpu"]))],
        weaknesses=_weaknesses(rows, bool(plan.timings)),
        rests_on=[options.name],
    )
