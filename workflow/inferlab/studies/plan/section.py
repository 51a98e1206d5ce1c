from typing import Any

from inferlab.report.basis import assumptions, attainment, basis_weaknesses
from inferlab.report.decision import Brief, Decision, Origin, Subject, files_of, subject_of
from inferlab.report.ledger import Cited, Ledger, Source
from inferlab.report.metric import Metric
from inferlab.report.section import Column, Section, name_of
from inferlab.report.text import code, listed
from inferlab.studies.plan.figures import plan_figure

METHOD = (
    "No GPU was used: every number here is an estimate. Steps are priced from NVIDIA's timings of vLLM's kernels, "
    "and the traffic is replayed on a simulated clock. For each GPU, the search finds the fewest that meet the "
    "objectives on the whole traffic. Run each command once for each replica. In the figure, hollow dots are other "
    "sizes of the same fleet. The `config` column of the options holds the settings that replay one as a cell."
)
METRICS = [
    Metric("plan/*/options", ("gpu",), "gpus", better="lower", exact=True),
    Metric("plan/*/options", ("gpu",), "attainment", "_pct", "higher"),
    Metric("plan/*/options", ("gpu",), "cautious_gpus", better="lower", exact=True),
    Metric("plan/*/options", ("gpu",), "cost_per_hour", better="lower", exact=True),
    Metric("plan/*/options", ("gpu",), "headroom", "_pct", least_change=10),
    Metric("plan/*/options", ("gpu",), "rejected", "_pct", "lower", exact=True),
]


def _answer(best: Cited, objectives: dict[str, Any]) -> str:
    answer = f"**{best.number('gpus')} × {best.name('gpu')}**"
    if best.has("cost_per_hour"):
        answer += (
            f", at {best.number('cost_per_hour')} per hour or {best.number('cost_per_million_tokens')} for a "
            "million output tokens"
        )
    return (
        f"{answer}. At {best.number('rate_per_s')}, {attainment(best, objectives)}. "
        f"{_start(best)} {best.name('command')}."
    )


def _start(best: Cited) -> str:
    return (
        "Start it with" if best["replicas"] == 1 else f"Start each of {best.number('replicas')} replicas with"
    )


def _brief(best: Cited, objectives: dict[str, Any]) -> Brief:
    cost = f", for {best.number('cost_per_hour')} per hour" if best.has("cost_per_hour") else ""
    cautious = (
        f"about {best.number('cautious_gpus')} are needed"
        if best.has("cautious_gpus")
        else "no number will do"
    )
    each = "" if best["replicas"] == 1 else f" for each of {best.number('replicas')} replicas"
    return Brief(
        f"Serve {best.number('rate_per_s')} on {best.number('gpus')} × {best.name('gpu')}{cost}: "
        f"{attainment(best, objectives)}.",
        Origin.ESTIMATED,
        f"If steps take {best.number('step_time_high_pct')} longer, {cautious}.",
        best.name("command") + each,
    )


def _cautious(option: Cited) -> str:
    slower = (
        f"If steps take {option.number('step_time_high_pct')} longer, the cautious end of their interval,"
    )
    if not option.has("cautious_gpus"):
        return f"{slower} no number of these replicas meets the objectives."
    return f"{slower} it needs about {option.number('cautious_gpus')} of these GPUs."


def _decision(name: str, options: Source, dropped: Source, search: Source) -> Decision:
    question, plan = f"Which GPUs for the plan {code(name)}?", search.stamp["spec"]["plan"]
    traffic = files_of(search.stamp, "synthetic traffic")
    reasons = [row.quote("reason") for row in dropped]
    if not (rows := options.rows()):
        return Decision(
            question=question,
            subject=Subject(code(plan["model"]), listed(row.name("gpu") for row in dropped), traffic),
            brief=Brief("None of these GPUs will do. " + reasons[0], Origin.ESTIMATED),
            answer=f"**None of these GPUs will do.** {' '.join(reasons)}",
            evidence=["An estimate from the model's sizes and the catalog's timings."],
            weaknesses=["Nothing was measured on these GPUs."],
            rests_on=[options.name],
        )
    best = rows[0]
    weaknesses = ["Nothing was measured on these GPUs.", _cautious(best), *basis_weaknesses(best)]
    if not all(row.has("cost_per_hour") for row in rows):
        weaknesses.append("GPUs with no `price_per_gpu_hour` are ranked by their number, not by their cost.")
    if best["rejected_pct"] > 0:
        weaknesses.append(
            f"**{best.number('rejected_pct')} of the requests are rejected** as too long or empty."
        )
    evidence = [f"An estimate, confirmed by a replay of {best.number('requests')} requests."]
    if best["headroom_pct"]:
        evidence.append(
            f"It still holds with {best.number('headroom_pct')} more load, and is limited by {best.quote('limit')}."
        )
    else:
        weaknesses.append(f"It has almost no headroom, and is limited by {best.quote('limit')}.")
    return Decision(
        question=question,
        subject=subject_of(search.stamp, traffic),
        brief=_brief(best, plan["objectives"]),
        answer=_answer(best, plan["objectives"]),
        evidence=[*evidence, *assumptions(best)],
        weaknesses=weaknesses,
        rests_on=[options.name],
    )


def _add_plan(result: Section, ledger: Ledger, name: str) -> None:
    options, dropped = (ledger.source(f"plan/{name}/{table}", "gpu") for table in ("options", "dropped"))
    trials, label = ledger.source(f"plan/{name}/trials"), f"The plan {code(name)}"
    result.decisions.append(_decision(name, options, dropped, trials))
    if options.frame.empty:
        return
    result.findings += [row.quote("reason") for row in dropped]
    figure = plan_figure(options.frame, trials.frame, trials.stamp["spec"]["plan"]["objectives"])
    caption = (
        f"Latency against the size of the fleet for {code(name)}, estimated. Large dots are the options, crosses "
        "fall short, and dashed lines are the objectives."
    )
    result.add_figure(f"plan-{name}", caption, figure, options, trials)
    columns: dict[str, Column] = {
        "GPU": name_of("gpu"),
        "GPUs": "gpus",
        "Within the limits": "attainment_pct",
        "TTFT, p50 and p99": lambda row: f"{row.number('p50_ttft_s')}, {row.number('p99_ttft_s')}",
        "TPOT, p50 and p99": lambda row: f"{row.number('p50_tpot_s')}, {row.number('p99_tpot_s')}",
        "Headroom": "headroom_pct",
        "Limited by": lambda row: row.quote("limit"),
        "GPUs at the cautious end": lambda row: (
            row.number("cautious_gpus") if row.has("cautious_gpus") else "none"
        ),
    }
    if options.frame["cost_per_hour"].notna().any():
        columns |= {
            "Cost per hour": "cost_per_hour",
            "Cost of a million output tokens": "cost_per_million_tokens",
        }
    result.add_table(f"{label}: its options, the best first.", options, columns)
    commands: dict[str, Column] = {
        "GPU": name_of("gpu"),
        "Replicas": "replicas",
        "Command for each": name_of("command"),
        "Notes": lambda row: " ".join(basis_weaknesses(row)),
    }
    result.add_table(f"{label}: how to start each option.", options, commands)


def section(ledger: Ledger) -> Section:
    result = Section("Fleet plan", METHOD)
    for table in ledger.names():
        if table.startswith("plan/") and table.endswith("/options"):
            _add_plan(result, ledger, table.split("/")[1])
    if not result.decisions:
        result.caveats.append(
            "The example plan was left out, because the catalog of kernel timings is not installed. Run "
            "`pip install aiconfigurator-core`, which has wheels for Linux and macOS."
        )
    return result
