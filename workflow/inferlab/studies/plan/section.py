from inferlab.planning.settings import Plan
from inferlab.report.basis import basis_weaknesses
from inferlab.report.latencies import latency_columns
from inferlab.report.ledger import Cited, Ledger, Source
from inferlab.report.metric import Metric
from inferlab.report.section import Column, Section
from inferlab.report.text import code, escaped
from inferlab.scenario.objectives import Objectives
from inferlab.studies.plan.decision import comparison, distinct_reasons, plan_decision
from inferlab.studies.plan.explorer_section import plan_explorer
from inferlab.studies.plan.figures import day_figure, frontier_figure, plan_figure
from inferlab.studies.plan.fleet_words import card_of, starting

METHOD = (
    "Every number here is an estimate. The latency model comes from NVIDIA's kernel timings of each engine, or is "
    "fitted to your server, and the traffic is simulated on it. For each type of GPU, the search finds the fewest that "
    "meet the SLOs with the plan's confidence, given the latency model's measured error and random variation in the "
    "traffic. Latencies and headroom assume that the latency model is exact. A month is 730 hours. Run each command "
    "once for each replica. The `config` column of the options holds the settings that simulate an option again."
)
METRICS = [
    Metric("plan/*/options", ("gpu",), "gpus", better="lower", exact=True),
    Metric("plan/*/options", ("gpu",), "attainment", "_pct", "higher"),
    Metric("plan/*/options", ("gpu",), "probability", "_pct", least_change=5),
    Metric("plan/*/options", ("gpu",), "cost_per_hour", better="lower", exact=True),
    Metric("plan/*/options", ("gpu",), "headroom", "_pct", least_change=10),
    Metric("plan/*/options", ("gpu",), "rejected", "_pct", "lower", exact=True),
    Metric("plan/*/options", ("gpu",), "saving", "_pct", "higher", least_change=3),
    Metric("plan/*/options", ("gpu",), "worst_hour_attainment", "_pct", "higher"),
    Metric("plan/*/architectures", ("gpu", "change"), "saved_gpus", exact=True),
]


def _or_none(column: str) -> Column:
    return lambda row: row.number(column) if row.has(column) else "none"


def _lean(row: Cited) -> str:
    if not row.has("lean_gpus"):
        return "none"
    return f"{row.number('lean_gpus')}, at {row.number('lean_probability_pct')}"


def _add_options(result: Section, label: str, options: Source, objectives: Objectives) -> None:
    columns: dict[str, Column] = {
        "GPU": card_of,
        "GPUs": "gpus",
        "Probability": "probability_pct",
        **latency_columns(objectives),
        "Median TTFT": "p50_ttft_s",
        "Median TPOT": "p50_tpot_s",
        "Headroom": "headroom_pct",
        "First bottleneck": lambda row: row.quote("limit"),
    }
    order = "by their number of GPUs, which is no ranking"
    if options.frame["cost_per_hour"].notna().any():
        columns |= {
            "Cost per hour": "cost_per_hour",
            "Cost per month": "cost_per_month",
            "Cost per million output tokens": "cost_per_million_tokens",
        }
        order = "the cheapest first"
    result.add_table(f"{label}: its options, {order}.", options, columns)
    sizes: dict[str, Column] = {
        "GPU": card_of,
        "Smaller fleet, and its probability": _lean,
        "To order": "gpus",
        "In whole nodes": lambda row: (
            f"{row.number('whole_node_gpus')}, as {row.number('nodes')} × {row.number('node_gpus')}"
        ),
        "To serve the peak with a replica lost": _or_none("replica_loss_gpus"),
        "With a node lost": _or_none("node_loss_gpus"),
    }
    result.add_table(f"{label}: the GPUs needed for a smaller or a larger safety margin.", options, sizes)


def _add_commands(result: Section, label: str, options: Source, manifests: Source) -> None:
    commands: dict[str, Column] = {
        "GPU": card_of,
        "Replicas": "replicas",
        "Commands": starting,
        "Kubernetes manifests": lambda row: manifests.row(gpu=row["gpu"]).name("folder"),
        "Notes": lambda row: " ".join(map(str, basis_weaknesses(row))),
    }
    result.add_table(f"{label}: how to start each option.", options, commands, also=[manifests])


def _add_architectures(result: Section, label: str, architectures: Source) -> None:
    columns: dict[str, Column] = {
        "GPU": card_of,
        "With one change": comparison,
        "Extra load that the smaller fleet must carry": "margin_pct",
        "Commands": lambda row: starting(row) if row.has("saved_gpus") else "",
    }
    caption = (
        f"{label}: what another architecture would save, at each option's parallelism. A difference within the "
        "models' error is not shown. To search one in full, state `routing`, `prefill: {}` or `engine`."
    )
    result.add_table(caption, architectures, columns)


def _add_frontier(result: Section, name: str, options: Source, frontier: Source) -> None:
    caption = (
        f"What each SLO of {code(name)} costs, estimated. Large dots are the limits that were asked for, and "
        "dotted lines the fleets without that SLO. A limit with no dot cannot be met."
    )
    result.add_figure(
        f"frontier-{name}", caption, frontier_figure(options.frame, frontier.frame), frontier, options
    )


def _add_scaling(
    result: Section, name: str, options: Source, over_time: Source, objectives: Objectives
) -> None:
    best = options.rows()[0]
    caption = (
        f"The traffic, the replicas on {card_of(best)} and their latency, estimated. Each latency is over the "
        "surrounding hour. Dashed lines are the SLOs."
    )
    figure = day_figure(best.values, over_time.frame[over_time.frame["gpu"] == best["gpu"]], objectives)
    result.add_figure(f"day-{name}", caption, figure, over_time, options)
    columns: dict[str, Column] = {
        "GPU": card_of,
        "Fixed fleet": "fixed_gpus",
        "Mean GPUs": "mean_gpus",
        "Saving": "saving_pct",
        "SLO attainment in the worst hour": "worst_hour_attainment_pct",
        "Autoscaler": lambda row: row.quote("autoscale") or row.quote("why_fixed"),
    }
    result.add_table(f"The plan {code(name)}: what an autoscaler saves.", options, columns)


def _add_plan(result: Section, ledger: Ledger, name: str) -> None:
    options, dropped = (ledger.source(f"plan/{name}/{table}", "gpu") for table in ("options", "dropped"))
    trials, label = ledger.source(f"plan/{name}/trials"), f"The plan {code(name)}"
    architectures = ledger.source(f"plan/{name}/architectures", "gpu", "change")
    plan = Plan.model_validate(trials.stamp["spec"]["plan"])
    result.decisions.append(plan_decision(name, plan, options, dropped, trials, architectures))
    if options.frame.empty:
        return
    result.findings += [*distinct_reasons(dropped), *map(escaped, plan.cards_taken())]
    if is_scaled := options.frame["fixed_gpus"].notna().any():
        _add_scaling(result, name, options, ledger.source(f"plan/{name}/over_time"), plan.objectives)
    caption = (
        f"Latency for several sizes of {'a fixed fleet in the busiest hour' if is_scaled else 'the fleet'}, "
        "estimated. Large dots are the options, hollow dots are other sizes, and crosses are fleets that fall short. "
        "Dashed lines are the SLOs."
    )
    figure = plan_figure(options.frame, trials.frame, plan.objectives)
    result.add_figure(f"plan-{name}", caption, figure, options, trials)
    _add_options(result, label, options, plan.objectives)
    frontier = ledger.source(f"plan/{name}/frontier", "gpu", "metric", "statistic", "change")
    if len(frontier.frame):
        _add_frontier(result, name, options, frontier)
    if len((rates := ledger.source(f"plan/{name}/rates", "gpu", "traffic_times")).frame):
        result.add_explorer(plan_explorer(name, plan.objectives, options, frontier, rates))
    _add_commands(result, label, options, ledger.source(f"plan/{name}/manifests/folders", "gpu"))
    if len(architectures.frame):
        _add_architectures(result, label, architectures)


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
