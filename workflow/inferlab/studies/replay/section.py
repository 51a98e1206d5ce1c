from inferlab.report.figures import COLOURS
from inferlab.report.ledger import ABSENT, Cited, Ledger, Source
from inferlab.report.metric import Metric
from inferlab.report.section import Column, Decision, Section
from inferlab.report.text import code, stated_objectives
from inferlab.studies.replay.figures import SHORT_NAMES, capacity_figure, cell_figure
from inferlab.studies.replay.settings import SWEPT

METHOD = (
    "The engine's own scheduler ran each trace on a simulated clock, with every step priced by the cost model, "
    "so all but the measured columns are estimates. Nothing was fitted to a measured request. A ‡ marks numbers "
    "from timings that fail the predictor gate, and a † a percentile with too few samples."
)
NAMES = {"ttft_s": "TTFT", "tpot_s": "TPOT", "e2e_s": "End to end"}
CONFIGURATION: dict[str, Column] = dict(
    zip(("TP", "Replicas", "Sequences", "Token budget"), SWEPT, strict=True)
)
NOTABLE_BEYOND_PCT, NOTABLE_SLOWDOWN_PCT, MOST_CONFIGURATIONS = 1, 8, 12
METRICS = [
    Metric("replay/latencies", ("cell", "metric", "statistic"), "overall", "_s", "lower"),
    Metric("replay/capacity", ("search", *SWEPT), "rate", "_per_s"),
    Metric("replay/cells", ("cell",), "rejected", better="lower", exact=True),
]


def _mark(row: Cited) -> str:
    return "" if row["gate_passed"] else "‡"


def _basis_caveats(row: Cited, label: str) -> list[str]:
    if row.has("skipped"):
        return [f"{label} was skipped: {row.quote('skipped')}."]
    caveats = []
    if not row["gate_passed"]:
        caveats.append(f"{label}‡ ran although its timings fail the gate: {row.quote('gate_reason')}.")
    if row["beyond_range_pct"] >= NOTABLE_BEYOND_PCT:
        caveats.append(
            f"{label} prices {row.number('beyond_range_pct')} of its steps beyond the profiled range."
        )
    if row.has("estimated"):
        caveats.append(f"{label} has parts with no timings of their own: {row.quote('estimated')}.")
    return caveats


def _cell_caveats(cell: Cited) -> list[str]:
    name = cell.name("cell")
    caveats = _basis_caveats(cell, name)
    if cell["rejected"]:
        caveats.append(
            f"In {name}, {cell.number('rejected')} requests were rejected and are left out of the latencies, "
            f"the first because {cell.quote('first_rejection')}."
        )
    if cell["past_model_context"]:
        caveats.append(
            f"In {name}, {cell.number('past_model_context')} requests are longer than the model's context. "
            "Set `max_model_len` or `cap_tokens`."
        )
    if abs(cell["machine_slowdown_pct"]) > NOTABLE_SLOWDOWN_PCT:
        caveats.append(
            f"The machine's own speed changed between the profile and the run of {name}: a fixed probe's time "
            f"moved by {cell.number('machine_slowdown_pct')}. The replay's error includes that."
        )
    if cell.has("unmeasured"):
        caveats.append(f"{name} was not measured: {cell.quote('unmeasured')}.")
    return caveats


def _how_sure(row: Cited, cells: Source, latencies: Source) -> str:
    doubt = "" if row["gate_passed"] else "**Its timings fail the gate.** "
    if row["beyond_range_pct"] >= NOTABLE_BEYOND_PCT:
        doubt += f"Of its steps, {row.number('beyond_range_pct')} lie beyond the profile. "
    alike = {
        cell["cell"] for cell in cells.rows(timings=row["timings"], tensor_parallel=row["tensor_parallel"])
    }
    means = [
        each for each in latencies.rows(statistic="mean") if each["cell"] in alike and each.has("error_pct")
    ]
    if not means:
        return f"{doubt}An estimate. No replay of these timings was held against a measurement."
    worst = max(means, key=lambda each: abs(each["error_pct"]))
    return f"{doubt}An estimate. On measured traces, a replayed mean erred by {worst.number('error_pct')} at worst."


def _add_cell(result: Section, ledger: Ledger, cell: Cited, latencies: Source) -> None:
    name, folder = cell.name("cell") + _mark(cell), f"replay/{cell['cell']}"
    result.caveats += _cell_caveats(cell)
    if not (rows := latencies.rows(cell=cell["cell"])):
        return
    measured = f"{folder}/measured" if ledger.has(f"{folder}/measured") else f"{folder}/trace"
    sources = [ledger.source(table) for table in (f"{folder}/requests", measured, f"{folder}/timeline")]
    figure = cell_figure(*(source.frame for source in sources))
    result.add_figure(f"replay-{cell['cell']}", f"The cell {name}.", figure, *sources)
    for row in rows:
        if row["statistic"] == "mean":
            what = f"{NAMES[row['metric']]} of {name}, mean"
            result.add_check(what, row, "predicted_s", "measured_s", "error_pct")
    columns: dict[str, Column] = {
        "Latency": lambda row: f"{NAMES[row['metric']]}, {row.name('statistic')}" + "†" * row["too_few"],
        "Predicted": "predicted_s",
        "Measured": "measured_s",
        "Error": "error_pct",
        "With Vidur's forest": "forest_s",
        "Its error": "forest_error_pct",
    }
    result.add_table(
        f"{name} against its measurement.", [row for row in rows if row.has("measured_s")], columns
    )


def _predicted(latencies: Source, cell: Cited, metric: str) -> str:
    rows = {row["statistic"]: row for row in latencies.rows(cell=cell["cell"], metric=metric)}
    if not rows:
        return ABSENT
    mean, tail = (rows[statistic].number("overall_s") for statistic in ("mean", "p99"))
    return f"{mean}, {tail}†" if rows["p99"]["too_few"] else f"{mean}, {tail}"


def _cell_decision(cell: Cited, latencies: Source) -> Decision:
    question = f"What latency will {cell.name('cell')} get?"
    if cell.has("skipped"):
        return Decision(question, "**Not known.**", f"It was skipped: {cell.quote('skipped')}.")
    if cell["rejected"] == cell["requests"]:
        return Decision(
            question, "**Not known.**", f"Every request was rejected: {cell.quote('first_rejection')}."
        )
    ttft, tpot = (_predicted(latencies, cell, metric) for metric in ("ttft_s", "tpot_s"))
    return Decision(
        question, f"Mean and p99: **TTFT** {ttft}; **TPOT** {tpot}.", _how_sure(cell, cell.source, latencies)
    )


def _configuration(row: Cited) -> str:
    return ", ".join(f"{SHORT_NAMES[name]} {row.number(name)}" for name in SWEPT)


def _capacity_decision(rows: list[Cited], stated: str, how_sure: str) -> Decision:
    best = rows[0]
    question = f"What request rate can {best.name('search')} carry?"
    if best.has("skipped"):
        return Decision(question, "**Not known.**", f"The search was skipped: {best.quote('skipped')}.")
    if not best["sustained"]:
        return Decision(question, f"**None** that meets {stated}, even when nearly idle.", how_sure)
    answer = (
        f"**Up to {best.number('rate_per_s')}**, of which {best.number('attainment_pct')} meet {stated}. "
        f"Use {_configuration(best)}."
    )
    if best.has("cost_per_million_tokens"):
        answer += f" A million output tokens cost {best.number('cost_per_million_tokens')}."
    fastest = max((row for row in rows if row["sustained"]), key=lambda row: row["rate_per_s"])
    if fastest is not best:
        answer += " That gets the most from each device; "
        answer += f"{_configuration(fastest)} carries {fastest.number('rate_per_s')}."
    return Decision(question, answer, how_sure)


def _add_search(
    result: Section, ledger: Ledger, search: str, capacity: Source, cells: Source, latencies: Source
) -> None:
    probes = ledger.source(f"replay/capacity/{search}/probes")
    objectives = probes.stamp["spec"]["configurations"]["objectives"]
    rows = sorted(
        capacity.rows(search=search),
        key=lambda row: (row.has("skipped"), -row["gpu_output_tokens_per_s"] if row["sustained"] else 0),
    )
    how_sure = _how_sure(rows[0], cells, latencies)
    result.decisions.append(_capacity_decision(rows, stated_objectives(objectives), how_sure))
    label = f"The search {code(search)}"
    result.caveats += _basis_caveats(rows[0], label)
    skipped = {
        row["tensor_parallel"]: row for row in rows if row.has("skipped") and not rows[0].has("skipped")
    }
    for row in skipped.values():
        result.caveats += _basis_caveats(row, f"{label} at TP {row.number('tensor_parallel')}")
    if rows[0]["sustained"] and rows[0]["rate_per_s"] == rows[0]["saturation_per_s"]:
        result.caveats.append(
            f"{label} is bounded by throughput, not by the objectives: leave headroom below its rate."
        )
    if rows[0]["rejected_pct"] > 0:
        result.caveats.append(f"{label} rejects {rows[0].number('rejected_pct')} of requests at any rate.")
    if not (tried := [row for row in rows if not row.has("skipped")]):
        return
    drawn = capacity.frame.loc[[row.index for row in tried[: len(COLOURS)]]]
    caption = f"{label}: dots are capacities, and dashed lines the objectives."
    result.add_figure(f"capacity-{search}", caption, capacity_figure(probes.frame, drawn, objectives), probes)

    def if_sustained(column: str) -> Column:
        return lambda row: row.number(column) + _mark(row) if row["sustained"] else "none"

    columns = CONFIGURATION | {
        "Highest rate": if_sustained("rate_per_s"),
        "Output for each device": if_sustained("gpu_output_tokens_per_s"),
        "TTFT, p90": "p90_ttft_s",
        "TPOT, p90": "p90_tpot_s",
    }
    if tried[0].has("cost_per_million_tokens"):
        columns["Cost of a million output tokens"] = "cost_per_million_tokens"
    result.add_table(f"{label}: its best configurations.", tried[:MOST_CONFIGURATIONS], columns)


def section(ledger: Ledger) -> Section:
    result = Section("Replay and capacity", METHOD)
    cells, capacity = (
        ledger.source("replay/cells", "cell"),
        ledger.source("replay/capacity", "search", *SWEPT),
    )
    latencies = ledger.source("replay/latencies", "cell", "metric", "statistic")
    for search in capacity.frame["search"].unique():
        _add_search(result, ledger, search, capacity, cells, latencies)
    if not result.decisions:
        result.decisions += [_cell_decision(cell, latencies) for cell in cells]
    columns: dict[str, Column] = {
        "Cell": lambda row: row.name("cell") + _mark(row),
        "TP": "tensor_parallel",
        "Replicas": "replicas",
        "Requests": "requests",
        "Offered": "offered_per_s",
        "Served": "served_per_s",
        "TTFT": lambda row: _predicted(latencies, row, "ttft_s"),
        "TPOT": lambda row: _predicted(latencies, row, "tpot_s"),
        "End to end": lambda row: _predicted(latencies, row, "e2e_s"),
        "Preemptions": "preemptions",
        "Prefix hits": "prefix_hit_pct",
        "Steps beyond the profile": "beyond_range_pct",
    }
    replayed = [cell for cell in cells if not cell.has("skipped")]
    result.add_table("Each cell's predicted latencies: mean, then p99.", replayed, columns, [latencies])
    for cell in cells:
        _add_cell(result, ledger, cell, latencies)
    return result
