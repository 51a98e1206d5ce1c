from inferlab.report.ledger import ABSENT, Cited, Ledger, Source
from inferlab.report.metric import Metric
from inferlab.report.section import Column, Decision, Section, estimate_of, name_of
from inferlab.report.text import code, stated_objectives
from inferlab.studies.concurrency.figures import load_figure

METHOD = (
    "Multiple-choice items were answered in one greedy token at each concurrency, and once more at the "
    "first as a control. Streamed requests then ran under each load, timed from when they were due. "
    "Failures are counted and kept out of the latencies. A † marks a percentile with too few samples."
)
BUSY_CLIENT_PCT = 70
LOAD: dict[str, Column] = {"Load": name_of("load")}
METRICS = [
    Metric("concurrency/levels", ("load",), "decisions", "_per_s"),
    Metric("concurrency/levels", ("load",), "accuracy"),
    Metric("concurrency/levels", ("load",), "failed", better="lower", exact=True),
    Metric("concurrency/loads", ("load",), "output", "_tokens_per_s"),
    Metric("concurrency/loads", ("load",), "attainment", "_pct"),
    Metric("concurrency/loads", ("load",), "failed", better="lower", exact=True),
    Metric("concurrency/latencies", ("load", "metric", "statistic"), "value", "_s", "lower"),
]


def _readout_finding(levels: list[Cited]) -> str:
    first, best = levels[0], max(levels, key=lambda row: row["decisions_per_s"])
    finding = f"One request at a time gives {first.number('decisions_per_s')} in decisions"
    if best is not first:
        finding += f", and {best.number('concurrency')} at a time {best.number('decisions_per_s')}"
    return f"{finding}."


def _sameness(levels: list[Cited], control: Cited) -> Decision:
    question = "Does batching change answers?"
    compared = [row for row in levels[1:] if row["n_compared"]]
    if not compared:
        return Decision(question, "**Not known.**", "No answers could be compared across concurrency.")
    worst = max(compared, key=lambda row: row["n_differs"])
    if not worst["n_differs"]:
        drift = max(compared, key=lambda row: row["largest_drift_nats"]).number("largest_drift_nats")
        fewest = min(compared, key=lambda row: row["n_compared"])
        how_sure = (
            f"Measured on {fewest.number('n_compared')} items, whose logprobs drifted by {drift} at most."
        )
        return Decision(question, "**It changed none.**", how_sure)
    return Decision(
        question,
        f"**Answers differ:** {worst.number('n_differs')} of {worst.number('n_compared')} at "
        f"{worst.number('concurrency')} at a time.",
        f"In the control, with no batching, {control.number('n_differs')} differ.",
    )


def _load_decisions(loads: Source) -> list[Decision]:
    question = "Which concurrency or rate meets the objectives?"
    stated = stated_objectives(loads.stamp["spec"]["objectives"])

    def met(row: Cited) -> str:
        return f"{row.estimate('attainment', '_pct')} of {row.number('requests')} requests met {stated}"

    rows = [row for row in loads if row["highest_sustained"] or (row["kind"] == "trace" and row["sustained"])]
    if not all(row.has("attainment_pct") for row in loads):
        why = "The server does not count its tokens, so there is no TPOT. Set `objectives.tpot_s` to null."
        return [Decision(question, "**Not known.**", why)]
    if not rows and len(loads.frame):
        best = max(loads, key=lambda row: row["attainment_pct"])
        return [
            Decision(
                question, "**None of the loads tried.**", f"At best, under {best.name('load')}, {met(best)}."
            )
        ]
    return [
        Decision(
            question,
            f"**Up to {row.name('load')}** of those tried, with a goodput of {row.number('goodput_per_s')}.",
            f"Measured: {met(row)}.",
        )
        for row in rows
    ]


def _caveats(rows: list[Cited], windows: Source) -> list[str]:
    caveats = []
    if hit := next((row for row in rows if row["cache_hits"] and row.has("cache_hits")), None):
        caveats.append(
            f"The server reported prefix-cache hits ({hit.number('cache_hits')} requests at {hit.name('load')}), "
            "which flatter its speed."
        )
    if not windows.frame["cache_defeated"].all():
        caveats.append(
            "This flavor cannot switch its prefix cache off, so the readout's later levels may gain from it."
        )
    if (busy := max(rows, key=lambda row: row["client_cpu_pct"]))["client_cpu_pct"] > BUSY_CLIENT_PCT:
        caveats.append(
            f"The client used {busy.number('client_cpu_pct')} of a core at {busy.name('load')}, "
            "and may have been the limit."
        )
    if (failing := max(rows, key=lambda row: row["failed"]))["failed"]:
        caveats.append(
            f"Requests failed: {failing.number('failed')} of {failing.number('requests')} at {failing.name('load')}."
        )
    if rows[0]["with_floored_letters"]:
        caveats.append(
            f"{rows[0].number('with_floored_letters')} items had a letter that got the floor logprob."
        )
    if rows[0]["unanswered"]:
        caveats.append(f"{rows[0].number('unanswered')} items had no option's letter among the top logprobs.")
    if unmetered := next((row for row in rows if row.has("energy_reason")), None):
        caveats.append(f"Energy is missing because {unmetered.quote('energy_reason')}.")
    return caveats


def _latency(latencies: Source, metric: str, statistic: str) -> Column:
    def cell(load: Cited) -> str:
        rows = latencies.rows(load=load["load"], metric=metric, statistic=statistic)
        return rows[0].estimate("value", "_s") + "†" * rows[0]["too_few"] if rows else ABSENT

    return cell


def _energy_columns(rows: list[Cited], unit: str) -> dict[str, Column]:
    if not any(row.has(f"gross_{unit}_j") for row in rows):
        return {}
    return {f"Energy a {unit}": f"gross_{unit}_j", "Net of idle": f"net_{unit}_j", "Meter": name_of("meter")}


def _letter(column: str) -> Column:
    return lambda row: row.name(column) if row.has(column) else "none"


def section(ledger: Ledger) -> Section:
    result = Section("Concurrency", METHOD)
    levels, loads = ledger.source("concurrency/levels", "load"), ledger.source("concurrency/loads", "load")
    control = ledger.source("concurrency/control")
    latencies = ledger.source("concurrency/latencies", "load", "metric", "statistic")
    readouts = [*levels, *control]
    result.decisions += [*_load_decisions(loads), _sameness(levels.rows(), control.row())]
    result.findings.append(_readout_finding(levels.rows()))
    result.caveats += _caveats([*readouts, *loads], ledger.source("concurrency/readout_windows"))

    figure = load_figure(levels.frame, loads.frame, latencies.frame, loads.stamp["spec"]["objectives"])
    caption = "What more load buys, and what it costs."
    caption += " A dashed line is an objective, and a cross a load that misses one." * bool(len(loads.frame))
    result.add_figure("concurrency", caption, figure, levels, loads, latencies)
    readout: dict[str, Column] = {
        "Decisions": estimate_of("decisions", "_per_s"),
        "Median": estimate_of("median_latency", "_s"),
        "p95": lambda row: row.number("p95_latency_s") + "†" * (row["p95_too_few"] is True),
        "Accuracy": estimate_of("accuracy"),
        "Failed": "failed",
        "Differ": "n_differs",
        "Largest drift": "largest_drift_nats",
    }
    result.add_table(
        "The readout.", readouts, LOAD | readout | _energy_columns(readouts, "decision"), [control]
    )
    change: dict[str, Column] = {
        "Position": "position",
        "Item": name_of("item_id"),
        "Alone": _letter("reference_choice"),
        "Here": _letter("choice"),
        "Drift": "drift_nats",
        "Margin alone": "reference_margin_nats",
    }
    differing = ledger.source("concurrency/decisions", "load", "position").rows(differs=True)
    result.add_table("Every item whose choice differs from the one it got alone.", differing, LOAD | change)

    throughput: dict[str, Column] = {
        "Requests": estimate_of("requests", "_per_s"),
        "Output": estimate_of("output", "_tokens_per_s"),
        "Tokens an answer": "mean_output_tokens",
        "Goodput": estimate_of("goodput", "_per_s"),
        "Met the objectives": estimate_of("attainment", "_pct"),
        "Failed": "failed",
        "Client's worst lag": "worst_lag_s",
    }
    result.add_table("Generation.", loads, LOAD | throughput | _energy_columns(loads.rows(), "token"))
    for statistic in ("p50", "p95"):
        metrics = {"TTFT": "ttft_s", "TPOT": "tpot_s", "ITL": "itl_s", "End to end": "e2e_s"}
        cells = {title: _latency(latencies, metric, statistic) for title, metric in metrics.items()}
        result.add_table(f"Latency at {code(statistic)}.", loads, LOAD | cells, [latencies])
    for study in ("readout", "generation"):
        failed = ledger.source(f"concurrency/{study}_failures", "load", "failure")
        why: dict[str, Column] = {
            "Failure": name_of("failure"),
            "Requests": "requests",
            "First message": name_of("message"),
        }
        result.add_table(f"Failures in the {study}.", failed, LOAD | why)
    return result
