from inferlab.report.decision import Decision, files_of, subject_of
from inferlab.report.ledger import ABSENT, Cited, Ledger, Source
from inferlab.report.metric import Metric
from inferlab.report.section import Column, Section, estimate_of, name_of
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


def _sameness(levels: list[Cited], control: Cited) -> tuple[str, str]:
    """The answer and its evidence."""
    compared = [row for row in levels[1:] if row["n_compared"]]
    if not compared:
        return "**Not known.**", "No answers could be compared across concurrency."
    worst = max(compared, key=lambda row: row["n_differs"])
    if not worst["n_differs"]:
        drift = max(compared, key=lambda row: row["largest_drift_nats"]).number("largest_drift_nats")
        fewest = min(compared, key=lambda row: row["n_compared"])
        evidence = (
            f"Measured on {fewest.number('n_compared')} items, whose logprobs drifted by {drift} at most."
        )
        return "**It changed none.**", evidence
    return (
        f"**Answers differ:** {worst.number('n_differs')} of {worst.number('n_compared')} at "
        f"{worst.number('concurrency')} at a time.",
        f"In the control, with no batching, {control.number('n_differs')} differ.",
    )


def _sameness_decision(levels: Source, control: Source, windows: Source) -> Decision:
    answer, evidence = _sameness(levels.rows(), control.row())
    first, weaknesses = levels.rows()[0], _load_weaknesses([*levels, *control])
    if not windows.frame["cache_defeated"].all():
        weaknesses.append(
            "This flavor cannot switch its prefix cache off, so the readout's later levels may gain from it."
        )
    if first["with_floored_letters"]:
        weaknesses.append(
            f"{first.number('with_floored_letters')} items had a letter that got the floor logprob."
        )
    if first["unanswered"]:
        weaknesses.append(
            f"{first.number('unanswered')} items had no option's letter among the top logprobs."
        )
    return Decision(
        question="Does batching change answers?",
        subject=subject_of(windows.stamp, files_of(windows.stamp, "the items")),
        answer=answer,
        evidence=[evidence],
        weaknesses=weaknesses,
        rests_on=[levels.name],
    )


def _load_decisions(loads: Source) -> list[Decision]:
    objectives = loads.stamp["spec"]["objectives"]

    def decision(answer: str, evidence: str, doubts: list[str]) -> Decision:
        return Decision(
            question="Which concurrency or rate meets the objectives?",
            subject=subject_of(loads.stamp, "streamed requests of made-up words"),
            answer=answer,
            evidence=[evidence],
            weaknesses=[*doubts, *_load_weaknesses(loads.rows())],
            rests_on=[loads.name],
        )

    def met(row: Cited) -> str:
        share, stated = row.estimate("attainment", "_pct"), stated_objectives(objectives)
        return f"{share} of {row.number('requests')} requests met {stated}"

    if not all(row.has("attainment_pct") for row in loads):
        why = "The server does not count its tokens, so there is no TPOT. Set `objectives.tpot_s` to null."
        return [decision("**Not known.**", why, [])]
    rows = [row for row in loads if row["highest_sustained"] or (row["kind"] == "trace" and row["sustained"])]
    if not rows and len(loads.frame):
        best = max(loads, key=lambda row: row["attainment_pct"])
        return [
            decision("**None of the loads tried.**", f"At best, under {best.name('load')}, {met(best)}.", [])
        ]
    decisions = []
    for row in rows:
        doubts = []
        if row["attainment_low_pct"] < objectives["attainment_pct"]:
            doubts.append(
                "With this few requests, the share that meets the objectives may be below its target."
            )
        answer = (
            f"**Up to {row.name('load')}** of those tried, with a goodput of {row.number('goodput_per_s')}."
        )
        decisions.append(decision(answer, f"Measured: {met(row)}.", doubts))
    return decisions


def _load_weaknesses(rows: list[Cited]) -> list[str]:
    weaknesses = []
    if hit := next((row for row in rows if row["cache_hits"] and row.has("cache_hits")), None):
        weaknesses.append(
            f"The server reported prefix-cache hits ({hit.number('cache_hits')} requests at {hit.name('load')}), "
            "which flatter its speed."
        )
    if (busy := max(rows, key=lambda row: row["client_cpu_pct"]))["client_cpu_pct"] > BUSY_CLIENT_PCT:
        weaknesses.append(
            f"The client used {busy.number('client_cpu_pct')} of a core at {busy.name('load')}, "
            "and may have been the limit."
        )
    if (failing := max(rows, key=lambda row: row["failed"]))["failed"]:
        weaknesses.append(
            f"Requests failed: {failing.number('failed')} of {failing.number('requests')} at {failing.name('load')}."
        )
    return weaknesses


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
    windows = ledger.source("concurrency/readout_windows")
    result.decisions += [*_load_decisions(loads), _sameness_decision(levels, control, windows)]
    result.findings.append(_readout_finding(levels.rows()))
    if unmetered := next((row for row in (*readouts, *loads) if row.has("energy_reason")), None):
        result.caveats.append(f"Energy is missing because {unmetered.quote('energy_reason')}.")

    figure = load_figure(levels.frame, loads.frame, latencies.frame, loads.stamp["spec"]["objectives"])
    caption = "What more load buys, and what it costs."
    if len(loads.frame):
        caption += " A dashed line is an objective, and a cross a load that misses one."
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
