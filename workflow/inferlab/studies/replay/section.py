from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from inferlab.hardware.drift_verdict import is_notable
from inferlab.report.decision import Decision, Rank
from inferlab.report.figures import COLOURS
from inferlab.report.latencies import latency_name
from inferlab.report.ledger import Cited, Ledger, Source
from inferlab.report.metric import Metric
from inferlab.report.section import Column, Section, name_of
from inferlab.report.text import LATENCY_NAMES, code
from inferlab.studies.replay.capacity_decision import capacity_decision, has_own_rate
from inferlab.studies.replay.cell_decision import cell_decision
from inferlab.studies.replay.decisions import (
    Replays,
    drift_beside,
    is_learned,
    is_machine_error,
    predicted,
)
from inferlab.studies.replay.figures import capacity_figure, cell_figure
from inferlab.studies.replay.logged import with_what_was_logged
from inferlab.studies.replay.settings import SWEPT
from inferlab.studies.replay.slos import slo_columns
from inferlab.studies.replay.speculation import add_break_even
from inferlab.studies.replay.what_if_section import add_what_if

METHOD = (
    "We ran each trace through the engine's scheduler on a simulated clock, and took each step's time from the latency "
    "model. All but the measured columns are therefore estimates. The latency model was not fitted to these requests, "
    "unless they are its own log. A ‡ marks numbers from a latency model that failed validation, and a † a percentile "
    "with too few samples."
)
CONFIGURATION: dict[str, Column] = dict(
    zip(("Tensor-parallel ranks", "Replicas", "Concurrent requests", "Tokens per step"), SWEPT, strict=True)
)
MOST_CONFIGURATIONS, DOUBLED_ONE = 12, "-twice-on-2-replicas"
SEARCH_KEY = ("search", *SWEPT, "other_settings")
METRICS = [
    Metric("replay/latencies", ("cell", "metric", "statistic"), "overall", "_s", "lower"),
    Metric("replay/capacity", SEARCH_KEY, "rate", "_per_s"),
    Metric(
        "replay/latencies",
        ("cell", "metric", "statistic"),
        "error",
        "_pct",
        "nearer zero",
        least_change=15,
        only=("statistic", "mean"),
    ),
    *(
        Metric(
            "replay/latencies",
            ("cell", "metric", "statistic"),
            side,
            "_s",
            "lower",
            only=("statistic", "mean"),
        )
        for side in ("predicted", "measured")
    ),
    Metric("replay/capacity", SEARCH_KEY, "saturation", "_per_s"),
    Metric("replay/capacity", SEARCH_KEY, "cost_per_million_tokens", better="lower"),
    Metric("replay/*/break_even", ("concurrency",), "speedup", may_be_absent=True),
    Metric("replay/what_if/*/headroom", ("replicas",), "headroom", "_times", may_be_absent=True),
    Metric(
        "replay/what_if/*/scenarios",
        ("traffic_times", "replicas"),
        "replicas_needed",
        better="lower",
        may_be_absent=True,
    ),
    Metric("replay/cells", ("cell",), "attainment", "_pct"),
    Metric("replay/cells", ("cell",), "rejected", better="lower", exact=True),
    Metric("replay/cells", ("cell",), "overloaded", better="lower", exact=True),
    *(
        Metric(table, key, size)
        for table, key in (("replay/cells", ("cell",)), ("replay/capacity", SEARCH_KEY))
        for size in ("kv_blocks", "device_memory_gib")
    ),
]


def _mark(row: Cited) -> str:
    return "" if row["gate_passed"] else "‡"


def _load(cell: Cited) -> str:
    if cell.has("concurrency"):
        return cell.counted("concurrency", "user")
    if not cell.has("offered_per_s"):
        return "one burst"
    return "**overloaded**" if cell["overloaded"] else "below saturation"


def _add_cell(result: Section, replays: Replays, cell: Cited) -> None:
    ledger, latencies = replays.ledger, replays.latencies
    name, folder = cell.name("cell") + _mark(cell), f"replay/{cell['cell']}"
    if not (rows := latencies.rows(cell=cell["cell"])):
        return
    if is_notable(cell["machine_slowdown_pct"]):
        ends = latencies.rows(cell=cell["cell"], metric="e2e_s", statistic="mean")
        result.notes.append(
            f"The machine's own speed changed between the profile and the run of {name}. {drift_beside(cell, ends)}"
        )
    measured = f"{folder}/measured" if ledger.has(f"{folder}/measured") else f"{folder}/trace"
    sources = [ledger.source(table) for table in (f"{folder}/requests", measured, f"{folder}/timeline")]
    figure = cell_figure(sources[0].frame, sources[1].frame, sources[2].frame, replays.objectives(cell))
    result.add_figure(f"replay-{cell['cell']}", f"The latencies and the queue of {name}.", figure, *sources)
    for row in rows:
        if row["statistic"] == "mean":
            what = f"Mean {LATENCY_NAMES[row['metric']]} of {name}"
            if ledger.stamp(f"{folder}/trace")["spec"]["log_loads"] is not None:
                what += ", from the log that the latency model was fitted to"
            if is_machine_error(cell, row):
                what += ", measured after the machine's speed had changed"
            result.add_check(what, row, "predicted_s", "measured_s", "error_pct")
    columns: dict[str, Column] = {
        "Latency": lambda row: (
            latency_name(row["metric"], row["statistic"]) + ("†" if row["too_few"] else "")
        ),
        "Predicted": "predicted_s",
        "Measured": "measured_s",
        "Error": "error_pct",
    }
    if any(row.has("error_without_drift_pct") for row in rows):
        columns["Error without the machine's drift, estimated"] = "error_without_drift_pct"
    if any(row.has("forest_s") for row in rows):
        columns |= {"With Vidur's random forest": "forest_s", "Its error": "forest_error_pct"}
    result.add_table(
        f"{name} compared with its measurement.", [row for row in rows if row.has("measured_s")], columns
    )


def _doubles_too_few(cells: Source, cell: Cited) -> bool:
    """A what-if's cells are named before its log shows that there are several replicas to double."""
    if not (name := cell["cell"]).endswith(DOUBLED_ONE):
        return False
    return any(each["replicas"] > 1 for each in cells.rows(cell=f"{name.removesuffix(DOUBLED_ONE)}-as-it-is"))


def _cell_decision(replays: Replays, cell: Cited) -> Decision:
    decision = cell_decision(replays, cell)
    decision = replace(decision, brief=decision.brief._replace(figure=f"replay-{cell['cell']}"))
    return with_what_was_logged(decision, cell, replays.objectives(cell)) if is_learned(cell) else decision


@contextmanager
def _details_if(is_generated: bool, result: Section) -> Iterator[None]:
    """The decisions that are added within stay off the first page, where their what-if's own sums them up."""
    first = len(result.decisions)
    yield
    if is_generated:
        result.decisions[first:] = [
            replace(each, brief=each.brief._replace(rank=Rank.DETAIL)) for each in result.decisions[first:]
        ]


def _rank(row: Cited) -> tuple[bool, bool, float]:
    merit = row["gpu_output_tokens_per_s"] if row["sustained"] else row["attainment_pct"]
    return row.has("skipped"), not row["sustained"], 0 if row.has("skipped") else -merit


def _add_search(result: Section, replays: Replays, search: str, capacity: Source) -> None:
    probes = replays.ledger.source(f"replay/capacity/{search}/probes")
    objectives = probes.stamp["spec"]["configurations"]["objectives"]
    rows = sorted(capacity.rows(search=search), key=_rank)
    result.decisions.append(capacity_decision(replays, rows, probes))
    label = f"The search {code(search)}"
    if not (tried := [row for row in rows if not row.has("skipped")]):
        return
    drawn = capacity.frame.loc[[row.index for row in tried[: len(COLOURS)]]]
    caption = (
        f"Estimated latency of {code(search)} as the traffic grows. Each large dot is the highest rate that meets the "
        "SLOs. Dotted curves are simulations of a sample of the traffic."
    )
    figure = capacity_figure(probes.frame, drawn, objectives, has_own_rate(probes))
    result.add_figure(f"capacity-{search}", caption, figure, probes)

    def if_sustained(column: str) -> Column:
        return lambda row: row.number(column) + _mark(row) if row["sustained"] else "none"

    columns = CONFIGURATION | {
        "Highest rate": lambda row: (
            row.estimate("rate", "_per_s") + _mark(row) if row["sustained"] else "none"
        ),
        "Saturation": lambda row: row.estimate("saturation", "_per_s"),
        "Output per GPU": if_sustained("gpu_output_tokens_per_s"),
        **slo_columns(objectives),
    }
    if tried[0]["other_settings"]:
        columns = {"Settings": name_of("other_settings")} | columns
    if tried[0].has("cost_per_million_tokens"):
        columns["Cost of a million output tokens"] = "cost_per_million_tokens"
    result.add_table(f"{label}: its best configurations.", tried[:MOST_CONFIGURATIONS], columns)


def section(ledger: Ledger) -> Section:
    what_ifs = {
        ledger.stamp(name)["wildcards"]["search"]: ledger.stamp(name)["spec"]["cells"]
        for name in ledger.names()
        if name.startswith("replay/what_if/") and name.endswith("/headroom")
    }
    generated = {cell for own in what_ifs.values() for cell in own}
    result = Section("Headroom and capacity" if what_ifs else "Replay and capacity", METHOD)
    cells = ledger.source("replay/cells", "cell")
    capacity = ledger.source("replay/capacity", *SEARCH_KEY, unrounded=["rate_per_s"])
    latencies = ledger.source("replay/latencies", "cell", "metric", "statistic")
    replays = Replays(ledger, cells, latencies)
    for name in what_ifs:
        add_what_if(result, replays, name, is_one_of_many=len(what_ifs) > 1)
    for search in capacity.frame["search"].unique():
        with _details_if(search in what_ifs, result):
            _add_search(result, replays, search, capacity)
    for cell in cells:
        with _details_if(cell["cell"] in generated, result):
            result.decisions += [] if _doubles_too_few(cells, cell) else [_cell_decision(replays, cell)]
    columns: dict[str, Column] = {
        "Simulation run": lambda row: row.name("cell") + _mark(row),
        "Tensor-parallel ranks": "tensor_parallel",
        "Replicas": "replicas",
        "Requests": "requests",
        "Offered": "offered_per_s",
        "Served": "served_per_s",
        "Load": _load,
        "Rejected": "rejected",
        "Within the limits": "attainment_pct",
        "Sustained": lambda row: row.yes_no("sustained"),
        "TTFT": lambda row: predicted(replays, row, "ttft_s"),
        "TPOT": lambda row: predicted(replays, row, "tpot_s"),
        "End to end": lambda row: predicted(replays, row, "e2e_s"),
        "Preemptions": "preemptions",
        "Prefix hits": "prefix_hit_pct",
        "Steps outside the measured range": "beyond_range_pct",
    }
    replayed = [cell for cell in cells if not cell.has("skipped")]
    result.add_table("The predicted latencies of each simulation run.", replayed, columns, [latencies])
    for cell in cells:
        _add_cell(result, replays, cell)
        # Of a what-if's cells, the first is the deployment as the user stated it.
        with _details_if(any(cell["cell"] in own[1:] for own in what_ifs.values()), result):
            add_break_even(result, replays, cell)
    return result
