from functools import partial

from inferlab.planning.settings import Plan
from inferlab.records.tables import Row
from inferlab.report.basis import basis_weaknesses
from inferlab.report.ledger import Cited, Ledger, Source
from inferlab.report.metric import Metric
from inferlab.report.section import Column, Section, name_of
from inferlab.report.text import LATENCY_NAMES, code, escaped
from inferlab.studies.plan.decision import comparison, distinct_reasons, plan_decision, starting
from inferlab.studies.plan.figures import day_figure, frontier_figure, plan_figure

METHOD = (
    "Every number here is an estimate. Steps are priced from NVIDIA's timings of each engine's kernels, or from a "
    "model that was fitted to your server, and the traffic is replayed on a simulated clock. For each GPU, the search "
    "finds the fewest that meet the objectives with the plan's confidence, given the measured error of those prices "
    "and the traffic's noise. Latencies and headroom take the prices as exact. Run each command once for each replica. "
    "The `config` column of the options holds the settings that replay one as a cell."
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


def _add_options(result: Section, label: str, options: Source) -> None:
    columns: dict[str, Column] = {
        "GPU": name_of("gpu"),
        "GPUs": "gpus",
        "Probability": "probability_pct",
        "TTFT, p50 and p99": lambda row: f"{row.number('p50_ttft_s')}, {row.number('p99_ttft_s')}",
        "TPOT, p50 and p99": lambda row: f"{row.number('p50_tpot_s')}, {row.number('p99_tpot_s')}",
        "Headroom": "headroom_pct",
        "Gives way first": lambda row: row.quote("limit"),
    }
    order = "by their number of GPUs, which is no ranking"
    if options.frame["cost_per_hour"].notna().any():
        columns |= {
            "Cost per hour": "cost_per_hour",
            "Cost of a million output tokens": "cost_per_million_tokens",
        }
        order = "the cheapest first"
    result.add_table(f"{label}: its options, {order}.", options, columns)
    sizes: dict[str, Column] = {
        "GPU": name_of("gpu"),
        "Might just do, and its probability": _lean,
        "To order": "gpus",
        "In whole nodes": lambda row: (
            f"{row.number('whole_node_gpus')}, as {row.number('nodes')} × {row.number('node_gpus')}"
        ),
        "To serve the peak with a replica lost": _or_none("replica_loss_gpus"),
        "With a node lost": _or_none("node_loss_gpus"),
    }
    result.add_table(f"{label}: the GPUs for less and for more safety.", options, sizes)


def _add_commands(result: Section, label: str, options: Source, manifests: Source) -> None:
    commands: dict[str, Column] = {
        "GPU": name_of("gpu"),
        "Replicas": "replicas",
        "Commands": starting,
        "Kubernetes manifests": lambda row: manifests.row(gpu=row["gpu"]).name("folder"),
        "Notes": lambda row: " ".join(map(str, basis_weaknesses(row))),
    }
    result.add_table(f"{label}: how to start each option.", options, commands, also=[manifests])


def _add_architectures(result: Section, label: str, architectures: Source) -> None:
    columns: dict[str, Column] = {
        "GPU": name_of("gpu"),
        "With one change": comparison,
        "More load that a saving must carry": "margin_pct",
        "Commands": lambda row: starting(row) if row.has("saved_gpus") else "",
    }
    caption = (
        f"{label}: what another architecture would save, at each option's parallelism. A difference within the "
        "models' error is not shown. To search one in full, state `routing`, `prefill: {}` or `engine`."
    )
    result.add_table(caption, architectures, columns)


def _limit(row: Cited) -> str:
    change: str = row["change"]
    return f"{row.number('limit_s')}, {change}" if row.has("limit_s") else change


def _fleet_for(frontier: Source, gpu: str, limit: Cited) -> str:
    own = frontier.row(gpu=gpu, **{name: limit[name] for name in ("metric", "statistic", "change")})
    if not own.has("gpus"):
        return "none"
    return own.number("gpus") + (f", at {own.number('cost_per_hour')}" if own.has("cost_per_hour") else "")


def _add_frontier(result: Section, name: str, options: Source, frontier: Source) -> None:
    caption = (
        f"What each objective of {code(name)} costs, estimated. Large dots are the limits that were asked for, and "
        "dotted lines the fleets without that objective. A limit with no dot cannot be met."
    )
    result.add_figure(
        f"frontier-{name}", caption, frontier_figure(options.frame, frontier.frame), frontier, options
    )
    columns: dict[str, Column] = {
        "Objective": lambda row: f"{code(row['statistic'])} {LATENCY_NAMES[row['metric']]}",
        "Limit": _limit,
    }
    columns |= {code(gpu): partial(_fleet_for, frontier, gpu) for gpu in options.frame["gpu"]}
    caption = f"The plan {code(name)}: the GPUs, and any cost per hour, if one objective were changed."
    result.add_table(caption, frontier.rows(gpu=options.frame["gpu"][0]), columns)


def _add_scaling(result: Section, name: str, options: Source, over_time: Source, objectives: Row) -> None:
    best = options.rows()[0]
    caption = (
        f"The traffic of {code(name)}, the replicas of {best.name('gpu')} and the share of requests within the latency "
        "limits, estimated. The objective, which is dashed, is judged over each hour."
    )
    figure = day_figure(best.values, over_time.frame[over_time.frame["gpu"] == best["gpu"]], objectives)
    result.add_figure(f"day-{name}", caption, figure, over_time, options)
    columns: dict[str, Column] = {
        "GPU": name_of("gpu"),
        "Fixed fleet": "fixed_gpus",
        "Mean GPUs": "mean_gpus",
        "Saving": "saving_pct",
        "Within the limits in the worst hour": "worst_hour_attainment_pct",
        "Autoscaler": lambda row: row.quote("autoscale") or row.quote("why_fixed"),
    }
    result.add_table(f"The plan {code(name)}: what an autoscaler saves.", options, columns)


def _add_plan(result: Section, ledger: Ledger, name: str) -> None:
    options, dropped = (ledger.source(f"plan/{name}/{table}", "gpu") for table in ("options", "dropped"))
    trials, label = ledger.source(f"plan/{name}/trials"), f"The plan {code(name)}"
    architectures = ledger.source(f"plan/{name}/architectures", "gpu", "change")
    result.decisions.append(plan_decision(name, options, dropped, trials, architectures))
    if options.frame.empty:
        return
    plan = trials.stamp["spec"]["plan"]
    result.findings += [*distinct_reasons(dropped), *map(escaped, Plan.model_validate(plan).cards_taken())]
    if is_scaled := options.frame["fixed_gpus"].notna().any():
        _add_scaling(result, name, options, ledger.source(f"plan/{name}/over_time"), plan["objectives"])
    caption = (
        f"Latency against the size of {'a fixed fleet in the busiest hour' if is_scaled else 'the fleet'} for "
        f"{code(name)}, estimated. Large dots are the options, hollow dots "
        "other sizes of them, and crosses fall short. Dashed lines are the objectives."
    )
    figure = plan_figure(options.frame, trials.frame, plan["objectives"])
    result.add_figure(f"plan-{name}", caption, figure, options, trials)
    _add_options(result, label, options)
    frontier = ledger.source(f"plan/{name}/frontier", "gpu", "metric", "statistic", "change")
    if len(frontier.frame):
        _add_frontier(result, name, options, frontier)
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
