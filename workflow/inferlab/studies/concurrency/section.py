from inferlab.report.ledger import ABSENT, Cited, Ledger, Source
from inferlab.report.metric import Metric
from inferlab.report.section import Column, Section, estimate_of, name_of
from inferlab.report.text import code, stated_objectives
from inferlab.scenario.objectives import Objectives
from inferlab.studies.concurrency.comparison import add_comparison
from inferlab.studies.concurrency.figures import load_figure
from inferlab.studies.concurrency.load_decisions import load_decisions, objectives_met
from inferlab.studies.concurrency.load_names import load_in
from inferlab.studies.concurrency.sameness_decision import sameness_decision
from inferlab.studies.concurrency.settings import CONTROL, server_folder

METHOD = (
    "Multiple-choice items were answered in one greedy token at each concurrency, and once more at the "
    "first as a control. Streamed requests then ran under each load, timed from when they were due. "
    "Failures are counted and kept out of the latencies. A † marks a percentile with too few samples."
)
_METRICS = [
    Metric("levels", ("load",), "decisions", "_per_s"),
    Metric("levels", ("load",), "accuracy"),
    Metric("levels", ("load",), "failed", better="lower", exact=True),
    Metric("levels", ("load",), "n_differs", better="lower", exact=True),
    Metric("levels", ("load",), "unanswered", better="lower", exact=True),
    Metric("levels", ("load",), "largest_drift", "_nats", "lower", least_change=0.1),
    Metric("control", (), "n_differs", better="lower", exact=True),
    Metric("loads", ("load",), "sustained", exact=True),
    Metric("loads", ("load",), "requests_needed", better="same", exact=True),
    Metric("loads", ("load",), "goodput", "_per_s"),
    *(
        Metric("loads", ("load",), name, better="lower", exact=True)
        for name in ("truncated", "short", "held_back")
    ),
    Metric("loads", ("load",), "output", "_tokens_per_s"),
    Metric("loads", ("load",), "attainment", "_pct"),
    Metric("loads", ("load",), "failed", better="lower", exact=True),
    Metric("latencies", ("load", "metric", "statistic"), "value", "_s", "lower"),
]
METRICS = [
    metric._replace(table=f"{folder}/{metric.table}")
    for folder in ("concurrency", "concurrency/servers/*")
    for metric in _METRICS
]
METRICS.append(
    Metric("concurrency/differences", ("server", "load", "metric"), "change", "_pct", "same", least_change=10)
)


def _readout_finding(levels: list[Cited], on_server: str) -> str:
    first, best = levels[0], max(levels, key=lambda row: row["decisions_per_s"])
    finding = (
        f"At concurrency {first.number('concurrency')}, the server{on_server.removeprefix(' on')} answered "
        f"{first.number('decisions_per_s')}"
    )
    if best is not first:
        finding += f", and with {best.number('most_in_flight')} in flight {best.number('decisions_per_s')}"
    return f"{finding}."


def _mark(has_too_few: bool) -> str:
    return "†" if has_too_few else ""


def _latency(latencies: Source, metric: str, statistic: str) -> Column:
    def cell(load: Cited) -> str:
        rows = latencies.rows(load=load["load"], metric=metric, statistic=statistic)
        return rows[0].estimate("value", "_s") + _mark(rows[0]["too_few"]) if rows else ABSENT

    return cell


def _energy_columns(rows: list[Cited], unit: str) -> dict[str, Column]:
    if not any(row.has(f"gross_{unit}_j") for row in rows):
        return {}
    return {
        f"Energy per {unit.replace('decision', 'item')}": f"gross_{unit}_j",
        "Net of idle": f"net_{unit}_j",
        "Meter": name_of("meter"),
    }


def _letter(column: str) -> Column:
    return lambda row: row.name(column) if row.has(column) else "none"


def _add_server(result: Section, ledger: Ledger, folder: str, server: str | None) -> None:
    """The server is named where there are several."""
    on_server = f" on {code(server)}" if server else ""
    levels, loads = ledger.source(f"{folder}/levels", "load"), ledger.source(f"{folder}/loads", "load")
    control = ledger.source(f"{folder}/control")
    latencies = ledger.source(f"{folder}/latencies", "load", "metric", "statistic")
    readouts = [*levels, *control]
    named = load_in(levels, loads)
    load: dict[str, Column] = {"Load": lambda row: "the control" if row["load"] == CONTROL else named(row)}
    windows = ledger.source(f"{folder}/readout_windows")
    figure_name = folder.replace("/", "-")
    result.decisions += [
        *load_decisions(loads, on_server, latencies, figure_name),
        sameness_decision(levels, control, windows, on_server),
    ]
    result.findings.append(_readout_finding(levels.rows(), on_server))
    if identity := windows.stamp["measured_on"][-1].get("identity"):
        facts = ", ".join(f"{name}: {value}" for name, value in identity.items())
        result.notes.append(f"The server{on_server.removeprefix(' on')} described itself as {code(facts)}.")
    if unmetered := next((row for row in (*readouts, *loads) if row.has("energy_reason")), None):
        result.notes.append(f"Energy is missing{on_server} because {unmetered.quote('energy_reason')}.")

    figure = load_figure(levels.frame, loads.frame, latencies.frame, loads.stamp["spec"]["objectives"])
    caption = f"Throughput and latency at each load{on_server}."
    if len(loads.frame):
        caption += " A dashed line is an objective, and a cross a load that misses one."
    result.add_figure(figure_name, caption, figure, levels, loads, latencies)
    readout: dict[str, Column] = {
        "In flight": "most_in_flight",
        "Items answered": estimate_of("decisions", "_per_s"),
        "Median": estimate_of("median_latency", "_s"),
        "p95": lambda row: row.number("p95_latency_s") + _mark(row["p95_too_few"] is True),
        "Accuracy": estimate_of("accuracy"),
        "Failed": "failed",
        "Differ": "n_differs",
        "Largest drift": "largest_drift_nats",
    }
    result.add_table(
        f"The multiple-choice items{on_server}.",
        readouts,
        load | readout | _energy_columns(readouts, "decision"),
        [control],
    )
    change: dict[str, Column] = {
        "Position": "position",
        "Item": name_of("item_id"),
        "Alone": _letter("reference_choice"),
        "Here": _letter("choice"),
        "Drift": "drift_nats",
        "Margin alone": "reference_margin_nats",
    }
    differing = ledger.source(f"{folder}/decisions", "load", "position").rows(differs=True)
    result.add_table(
        f"Every item whose choice{on_server} differs from the one it got alone.", differing, load | change
    )

    throughput: dict[str, Column] = {
        "Requests": estimate_of("requests", "_per_s"),
        "Output": estimate_of("output", "_tokens_per_s"),
        "Prompt tokens": "mean_prompt_tokens",
        "Output tokens": "mean_output_tokens",
        "Goodput": estimate_of("goodput", "_per_s"),
        "Within the limits": estimate_of("attainment", "_pct"),
        "SLOs met": objectives_met,
        "Failed": "failed",
        "Client's worst lag": "worst_lag_s",
    }
    limits = stated_objectives(Objectives(**loads.stamp["spec"]["objectives"]).request_limits_s())
    caption = f"Generation{on_server}. Goodput counts the answered requests that are within {limits}."
    result.add_table(caption, loads, load | throughput | _energy_columns(loads.rows(), "token"))
    for statistic in ("p50", "p95"):
        metrics = {"TTFT": "ttft_s", "TPOT": "tpot_s", "Between tokens": "itl_s", "End to end": "e2e_s"}
        cells = {title: _latency(latencies, metric, statistic) for title, metric in metrics.items()}
        result.add_table(f"Latency{on_server} at {code(statistic)}.", loads, load | cells, [latencies])
    for study, title in (("readout", "multiple-choice test"), ("generation", "load test")):
        failed = ledger.source(f"{folder}/{study}_failures", "load", "failure")
        why: dict[str, Column] = {
            "Failure": name_of("failure"),
            "Requests": "requests",
            "First message": name_of("message"),
        }
        result.add_table(f"Failures in the {title}{on_server}.", failed, load | why)


def section(ledger: Ledger) -> Section:
    result = Section("Concurrency", METHOD, notes=ledger.notes_on_user_text())
    if not ledger.has("concurrency/differences"):
        _add_server(result, ledger, "concurrency", None)
        return result
    differences = ledger.source("concurrency/differences", "server", "load", "metric")
    servers = differences.stamp["spec"]["servers"]
    folders = {server: server_folder(servers, server) for server in servers}
    loads = {server: ledger.source(f"{folder}/loads", "load") for server, folder in folders.items()}
    latencies = {server: ledger.source(f"{folder}/latencies") for server, folder in folders.items()}
    add_comparison(result, differences, loads, latencies)
    for server, folder in folders.items():
        _add_server(result, ledger, folder, server)
    return result
