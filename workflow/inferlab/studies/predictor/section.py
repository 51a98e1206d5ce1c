from inferlab.formats.timing_tables import STEP_KEY
from inferlab.report.ledger import Cited, Ledger, Source
from inferlab.report.metric import Metric
from inferlab.report.section import Column, Decision, Section, estimate_of, name_of
from inferlab.studies.predictor.figures import ablation_figure, steps_figure

METHOD = (
    "Each candidate predicts one layer's prefill attention, and is tested on single requests that it has "
    "not seen: contexts held out whole, steps over half the longest length, and all but a few random points. "
    "The gate judges the structured fit, which the step cost model uses. Errors are mean absolute percentages."
)
TABLE: dict[str, Column] = {"Timings": name_of("timings"), "TP": "tp"}
METRICS = [
    Metric("predictor/gate", ("timings", "tp"), "passed", exact=True),
    Metric("predictor/kinds", ("timings", "tp", "kind"), "heldout_context_mape", "_pct", "lower"),
]


def _label(row: Cited) -> str:
    return f"{row.name('timings')} at TP {row.number('tp')}"


def _better_rival(scores: dict[str, Cited], column: str, where: str) -> str:
    best = min((row for row in scores.values() if row.has(column)), key=lambda row: row[column], default=None)
    if best is None or best["candidate"] == "structured_single":
        return ""
    return f" {where}, {best.name('candidate')} does better, at {best.number(column)}."


def _add_verdict(result: Section, gate: Cited, ablation: Source) -> None:
    question = f"Which predictor for {_label(gate)}?"
    scores = {row["candidate"]: row for row in ablation.rows(timings=gate["timings"], tp=gate["tp"])}
    ours, held_out = scores["structured_single"], "heldout_context_mape"
    if not gate["passed"]:
        why = f"It fails the gate: {gate.quote('reason')}." + _better_rival(
            scores, f"{held_out}_pct", "On held-out contexts"
        )
        result.decisions.append(Decision(question, "**Do not rely on the structured fit.**", why))
        return
    how_sure = f"It errs by {ours.estimate(held_out, '_pct')} on held-out contexts"
    if ours.has("beyond_range_mape_pct"):
        how_sure += f", and {ours.number('beyond_range_mape_pct')} beyond its range"
    how_sure += f".{_better_rival(scores, 'beyond_range_mape_pct', 'There')}"
    result.decisions.append(Decision(question, "**The structured fit**, which passes the gate.", how_sure))
    if rival := _better_rival(scores, f"{held_out}_pct", f"On the held-out contexts of {_label(gate)}"):
        result.findings.append(rival.strip())
    if forest := scores.get("rf_single"):
        result.findings.append(
            f"On {_label(gate)}, the structured fit errs by {ours.number(f'{held_out}_pct')} on held-out contexts "
            f"and {ours.number('beyond_range_mape_pct')} beyond its range. Vidur's forest errs by "
            f"{forest.number(f'{held_out}_pct')} and {forest.number('beyond_range_mape_pct')}."
        )


def _add_ablation(result: Section, ledger: Ledger, gate: Cited, ablation: Source) -> None:
    chosen = f"timings == {gate['timings']!r} and tp == {gate['tp']}"
    predictions = ledger.source(f"predictor/{gate['timings']}/predictions")
    curve, tested = ledger.source("predictor/curve"), predictions.frame.query(chosen)
    if (tested["protocol"] == "context").any():
        figure = ablation_figure(tested, curve.frame.query(chosen))
        name = f"predictor-{gate['timings']}-tp{gate['tp']}"
        result.add_figure(name, f"The predictors on {_label(gate)}.", figure, predictions, curve)
    columns: dict[str, Column] = {
        "Candidate": name_of("candidate"),
        "Rows": "rows_used",
        "Duplicate groups": "duplicate_feature_groups",
        "Fit error": "fit_mape_pct",
        "Held-out context": estimate_of("heldout_context_mape", "_pct"),
        "Worst": "heldout_context_worst_pct",
        "Beyond the range": estimate_of("beyond_range_mape", "_pct"),
        "From 48 points": estimate_of("from_48_points_mape", "_pct"),
        "Monotone, non-negative": lambda row: row.yes_no("monotone_and_nonnegative"),
    }
    rows = ablation.rows(timings=gate["timings"], tp=gate["tp"])
    result.add_table(f"Scores on {_label(gate)}.", rows, columns)


def _add_audit(result: Section, audit: Source, gates: Source) -> None:
    for row in audit:
        if not row.has("possible"):
            result.caveats.append(f"For {_label(row)}, {row.quote('reason')}.")
        if row.has("note"):
            result.caveats.append(f"In {_label(row)}, {row.quote('note')}.")
    columns: dict[str, Column] = {
        **TABLE,
        "Gate passed": lambda row: gates.row(timings=row["timings"], tp=row["tp"]).yes_no("passed"),
        "Rows": "rows",
        "Largest chunk": "max_chunk",
        "Largest context": "max_context",
        "Repeated shapes": "duplicate_groups",
        "Their widest gap": "duplicate_spread_pct",
        "Noise floor": "noise_floor_pct",
        "Inversions": "inversions",
    }
    result.add_table("The audit of each table. A noise floor needs repeated shapes.", audit, columns, [gates])
    rates: dict[str, Column] = {
        **TABLE,
        "Best compute": "implied_tflop_per_s",
        "Of the matmul ceiling": "flop_share_pct",
        "Best bandwidth": "implied_bandwidth_gb_per_s",
        "Of the memory ceiling": "bandwidth_share_pct",
        "Physically possible": lambda row: row.yes_no("possible"),
    }
    caption = (
        "What the attention kernel reaches at best, against the ceilings measured here or the peaks stated "
        "for imported timings. A CPU reads small caches faster than its memory."
    )
    result.add_table(caption, audit, rates)


def _add_cost_model(result: Section, ledger: Ledger) -> None:
    columns = TABLE | {
        "Step": name_of("kind"),
        "Rows": "rows",
        "Held-out context": estimate_of("heldout_context_mape", "_pct"),
        "Unequal decodes": "unequal_mape_pct",
        "Inside the 90% interval": "interval_coverage_pct",
    }
    kinds = ledger.source("predictor/kinds", "timings", "tp", "kind")
    result.add_table(
        "The cost model's attention, by kind of step.", [row for row in kinds if row["rows"]], columns
    )
    if not ledger.has("predictor/step_errors"):
        return
    steps = ledger.source("predictor/steps", *STEP_KEY)
    errors = ledger.source("predictor/step_errors", "kind")
    if not len(steps.frame):
        return
    overall = errors.row(kind="all")
    for kind in steps.frame["kind"].unique():
        worst = max(steps.rows(kind=kind), key=lambda row: abs(row["error_pct"]))
        what = f"A whole {worst.name('kind')} step, the worst of {errors.row(kind=kind).number('steps')}"
        result.add_check(what, worst, "predicted_ms", "measured_ms", "error_pct")
    result.findings.append(
        f"**The cost model** predicts {overall.number('steps')} whole steps on this device with a mean error of "
        f"{overall.number('mape_pct')}, and {overall.number('worst_pct')} at worst."
    )
    caption = (
        "Whole steps against the sum of their operators, with 90% intervals. Nothing was fitted to them."
    )
    result.add_figure("cost-model", caption, steps_figure(steps.frame), steps)
    by_kind = {
        "Step": name_of("kind"),
        "Steps": "steps",
        "Error": "mape_pct",
        "Bias": "bias_pct",
        "Worst": "worst_pct",
    }
    result.add_table("The same, by kind of step.", errors, by_kind)


def section(ledger: Ledger) -> Section:
    result = Section("Latency predictors", METHOD)
    gates = ledger.source("predictor/gate", "timings", "tp")
    ablation = ledger.source("predictor/ablation", "timings", "tp", "candidate")
    for gate in gates:
        _add_verdict(result, gate, ablation)
        _add_ablation(result, ledger, gate, ablation)
    _add_audit(result, ledger.source("predictor/audit", "timings", "tp"), gates)
    _add_cost_model(result, ledger)
    return result
