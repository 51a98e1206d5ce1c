import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure

from inferlab.formats.timing_tables import EXPERTS, STEP_KEY
from inferlab.report.decision import subject_of
from inferlab.report.figures import log_axes, panels
from inferlab.report.ledger import ABSENT, Cited, Ledger
from inferlab.report.metric import Metric
from inferlab.report.section import Column, Exhibit, Section, name_of
from inferlab.report.text import code
from inferlab.settings import LOCAL
from inferlab.studies.profile.catalog_section import add_catalog_comparison

METHOD = (
    "The engine's own operators were timed on random weights, in shuffled passes after a warm-up. "
    "A fixed probe ran beside each measurement, and those that it showed to be disturbed were repeated. "
    "A point's time is the median of its samples."
)
NOISY_SPREAD_PCT = 5
METRICS = [
    metric
    for folder in ("profile", "profiles/*")
    for metric in (
        Metric(f"{folder}/ceilings", (), "bandwidth", "_gb_per_s"),
        Metric(f"{folder}/ceilings", (), "matmul", "_gflop_per_s"),
        Metric(f"{folder}/steps", STEP_KEY, "median", "_ms", "lower"),
    )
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
        # Experts have several times at a size, by how many of them were touched.
        style = "o" if operator == EXPERTS else "o-"
        rest.plot(rows["size"], rows["median_ms"], style, label=operator)
    rest.set(title="Everything else", xlabel="Tokens, or rows of logits")
    if len(dense):
        rest.legend()
        log_axes(rest)
    for axes in (prefill, decode, rest):
        axes.set_ylabel("Time (ms)")
    return figure


def _add_side_by_side(result: Section, ledger: Ledger, folders: dict[str, str]) -> None:
    ceilings = [ledger.source(f"{folder}/ceilings") for folder in folders.values()]
    steps = [ledger.source(f"{folder}/steps", *STEP_KEY) for folder in folders.values()]
    subjects = [subject_of(source.stamp, "") for source in steps]
    rows = [
        ["Model", *(subject.model for subject in subjects)],
        ["Device", *(subject.hardware for subject in subjects)],
        ["Precision", *(code(source.stamp["measured_on"][-1]["dtype"]) for source in steps)],
        ["Memory bandwidth", *(source.row().number("bandwidth_gb_per_s") for source in ceilings)],
        [
            "Matrix multiplications (GEMMs)",
            *(source.row().number("matmul_gflop_per_s") for source in ceilings),
        ],
    ]
    headers = ["Profile", *map(code, folders)]
    result.exhibits.append(Exhibit("The profiles side by side.", ceilings, headers, rows))

    def time_in(index: int) -> Column:
        def cell(step: Cited) -> str:
            same = steps[index].rows(**{name: step[name] for name in STEP_KEY})
            return same[0].number("median_ms") if same else ABSENT

        return cell

    shapes = {tuple(row[name] for name in STEP_KEY): row for source in steps for row in source}
    columns: dict[str, Column] = {
        "Step": name_of("kind"),
        "Prefill tokens": "prefill_chunk_size",
        "Decodes": "n_decodes",
        "Context": "kv_cache_size",
    }
    columns |= {code(name): time_in(index) for index, name in enumerate(folders)}
    unmixed = [row for row in shapes.values() if row["kind"] != "mixed"]
    result.add_table("Whole steps of each profile.", unmixed, columns, steps)


def _add_profile(result: Section, ledger: Ledger, name: str, folder: str) -> None:
    ceilings = ledger.source(f"{folder}/ceilings").row()
    quality = ledger.source(f"{folder}/quality", "part")
    attention, dense = ledger.source(f"{folder}/attention"), ledger.source(f"{folder}/dense")
    steps = ledger.source(f"{folder}/steps", *STEP_KEY)

    finding = (
        f"**The device of {code(name)}** reaches {ceilings.number('bandwidth_gb_per_s')} from memory and "
        f"{ceilings.number('matmul_gflop_per_s')} in matrix multiplications (GEMMs)."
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
            result.caveats.append(
                f"{row.number('out_of_memory')} {part} points of {code(name)} did not fit in memory."
            )
    if noisy := [row for row in quality if row["visit_spread_pct"] > NOISY_SPREAD_PCT]:
        worst = max(noisy, key=lambda row: row["visit_spread_pct"])
        result.caveats.append(
            f"The machine of {code(name)} is noisy: measurements of the same {worst.name('part')} point "
            f"typically differ by {worst.number('visit_spread_pct')}. Close other programs, or raise "
            "`profile.timing.passes`."
        )

    if slower := next((row for row in quality if row.has("slower_because")), None):
        result.caveats.append(
            f"The engine replays no CUDA graphs in {code(name)}, because {slower.quote('slower_because')}. Its times "
            "hold Python's launches, and a serving engine's steps will be quicker."
        )

    lowest = attention.frame["tp"].min()
    timed = [source.frame.query(f"tp == {lowest} and median_ms > 0") for source in (attention, dense)]
    figure_name = "profile" if name == LOCAL else f"profile-{name}"
    result.add_figure(
        figure_name,
        f"Operator times of {code(name)} on its fewest tensor-parallel ranks.",
        _figure(*timed),
        attention,
        dense,
    )
    columns = {
        "Part": name_of("part"),
        "Points": "points",
        "Samples": "samples",
        "Measurements repeated": "retimed_visits",
        "Points still disturbed": "disturbed_points",
        "Spread between passes": "visit_spread_pct",
        "Worst error against float64": "reference_error",
        "Timer": name_of("method"),
        "Kernel": name_of("backend"),
    }
    result.add_table(f"How steady the measurements of {code(name)} were.", quality, columns)
    if ledger.has(f"{folder}/catalog_parts"):
        add_catalog_comparison(result, ledger, name, folder)


def section(ledger: Ledger) -> Section:
    result = Section("Profile", METHOD)
    folders = {LOCAL: "profile"}
    for table in ledger.names():
        if table.startswith("profiles/") and table.endswith("/quality"):
            folders[table.split("/")[1]] = table.removesuffix("/quality")
    if len(folders) > 1:
        _add_side_by_side(result, ledger, folders)
    for name, folder in folders.items():
        _add_profile(result, ledger, name, folder)
    return result
