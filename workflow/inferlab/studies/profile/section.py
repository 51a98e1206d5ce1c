import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure

from inferlab.formats.timing_tables import STEP_KEY
from inferlab.report.figures import log_axes, panels
from inferlab.report.ledger import Ledger
from inferlab.report.metric import Metric
from inferlab.report.section import Section, name_of

METHOD = (
    "The engine's own operators were timed on random weights, in shuffled passes after a warm-up. "
    "A fixed probe ran beside each visit, and visits that it showed to be disturbed were timed again. "
    "A point's time is the median of its samples."
)
NOISY_SPREAD_PCT = 5
METRICS = [
    Metric("profile/ceilings", (), "bandwidth", "_gb_per_s"),
    Metric("profile/ceilings", (), "matmul", "_gflop_per_s"),
    Metric("profile/steps", STEP_KEY, "median", "_ms", "lower"),
]


def _figure(attention: pd.DataFrame, dense: pd.DataFrame) -> Figure:
    figure, (prefill, decode, rest) = panels(3)
    equal = attention[attention["decode_kv_mean"] == attention["decode_kv_max"]]
    for axes, kind, across, lines, label, title in (
        (prefill, "prefill", "prefill_chunk_size", "kv_cache_size", "Chunk (tokens)", "Cached"),
        (decode, "decode", "kv_cache_size", "batch_size", "Context (tokens)", "Batch"),
    ):
        curves = list(equal[equal["kind"] == kind].sort_values(across).groupby(lines))
        curves = curves[:: -(-len(curves) // 6) or 1]
        for index, (value, rows) in enumerate(curves):
            colour = colormaps["viridis"](0.85 * index / max(1, len(curves) - 1))
            axes.plot(rows[across], rows["median_ms"], "o-", color=colour, label=f"{value:,}")
        axes.set(title=f"{kind.capitalize()} attention, one layer", xlabel=label)
        if curves:
            axes.legend(title=title)
            log_axes(axes)
    for operator, rows in dense.sort_values("size").groupby("operator"):
        rest.plot(rows["size"], rows["median_ms"], "o-", label=operator)
    rest.set(title="Everything else", xlabel="Tokens, or rows of logits")
    if len(dense):
        rest.legend()
        log_axes(rest)
    prefill.set_ylabel("Time (ms)")
    return figure


def section(ledger: Ledger) -> Section:
    result = Section("Profile", METHOD)
    ceilings = ledger.source("profile/ceilings").row()
    quality = ledger.source("profile/quality", "part")
    attention, dense = ledger.source("profile/attention"), ledger.source("profile/dense")
    steps = ledger.source("profile/steps", *STEP_KEY)

    finding = (
        f"**This device** reaches {ceilings.number('bandwidth_gb_per_s')} from memory and "
        f"{ceilings.number('matmul_gflop_per_s')} in matrix products."
    )
    decodes = [row for row in steps.rows(kind="decode") if row.has("median_ms")]
    if decodes:
        step = min(decodes, key=lambda row: (row["batch_size"], row["kv_cache_size"]))
        finding += (
            f" A decode step of the profiled model takes {step.number('median_ms')} "
            f"at batch {step.number('batch_size')} and context {step.number('kv_cache_size')}."
        )
    result.findings.append(finding)

    for row in quality:
        part = row.name("part")
        if row["out_of_memory"]:
            result.caveats.append(f"{row.number('out_of_memory')} {part} points did not fit in memory.")
    if noisy := [row for row in quality if row["visit_spread_pct"] > NOISY_SPREAD_PCT]:
        worst = max(noisy, key=lambda row: row["visit_spread_pct"])
        result.caveats.append(
            f"This machine is noisy: visits to the same {worst.name('part')} point typically differ by "
            f"{worst.number('visit_spread_pct')}. Close other programs, or raise `profile.timing.passes`."
        )

    lowest = attention.frame["tp"].min()
    timed = [source.frame.query(f"tp == {lowest} and median_ms > 0") for source in (attention, dense)]
    result.add_figure("profile", "Operator times at the lowest TP degree.", _figure(*timed), attention, dense)
    columns = {
        "Part": name_of("part"),
        "Points": "points",
        "Samples": "samples",
        "Visits timed again": "retimed_visits",
        "Points still disturbed": "disturbed_points",
        "Spread between visits": "visit_spread_pct",
        "Worst error against float64": "reference_error",
        "Timer": name_of("method"),
        "Kernel": name_of("backend"),
    }
    result.add_table("How far the timings can be trusted.", quality, columns)
    return result
