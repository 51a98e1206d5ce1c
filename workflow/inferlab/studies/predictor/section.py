from inferlab.formats.timing_tables import STEP_KEY
from inferlab.hardware.drift_verdict import is_notable
from inferlab.report.decision import Brief, Decision, Grave, Origin, Weakness, subject_of
from inferlab.report.ledger import Cited, Ledger, Source
from inferlab.report.metric import Metric
from inferlab.report.section import Column, Section, estimate_of, name_of
from inferlab.settings import LOCAL
from inferlab.studies.predictor.figures import ablation_figure, steps_figure
from inferlab.studies.predictor.whole_steps import is_machine_error

METHOD = (
    "Each candidate predicts one layer's prefill attention, and is tested on single requests that it has "
    "not seen: contexts held out whole, steps over half the longest length, and all but a few random points. "
    "Validation tests every part of the latency model: each kind of attention, each other operator, "
    "and whole steps where they were measured. Errors are mean absolute percentages."
)
NOTABLE_POINTS = 1
TABLE: dict[str, Column] = {"Latency model": name_of("timings"), "Tensor-parallel ranks": "tp"}
METRICS = [
    Metric("predictor/gate", ("timings", "tp"), "passed", exact=True),
    Metric("predictor/kinds", ("timings", "tp", "kind"), "heldout_context_mape", "_pct", "lower"),
    Metric("predictor/gate_parts", ("timings", "tp", "part"), "error", "_pct", "lower", least_change=5),
    Metric("predictor/ablation", ("timings", "tp", "candidate"), "heldout_context_mape", "_pct", "lower"),
    Metric(
        "predictor/ablation",
        ("timings", "tp", "candidate"),
        "beyond_range_mape",
        "_pct",
        "lower",
        least_change=5,
    ),
]


def _label(row: Cited) -> str:
    return (
        f"{row.name('timings')} on {row.number('tp')} tensor-parallel ranks"
        if row["tp"] > 1
        else row.name("timings")
    )


def _better_rival(scores: dict[str, Cited], column: str, where: str) -> str:
    best = min((row for row in scores.values() if row.has(column)), key=lambda row: row[column], default=None)
    if best is None or not best[column] < scores["structured_single"][column] - NOTABLE_POINTS:
        return ""
    return f" {where}, {best.name('candidate')} does better, at {best.number(column)}."


def _failed_by_drift(gate: Cited) -> bool:
    return gate.has("failed_by_drift") and bool(gate["failed_by_drift"])


def _brief(gate: Cited, ours: Cited) -> Brief:
    model, error = f"The latency model {_label(gate)}", ""
    if ours.has("heldout_context_mape_pct"):
        error = f", with an error of {ours.estimate('heldout_context_mape', '_pct')} in attention at unseen lengths"
    if gate["passed"]:
        verdict, sentence = "The latency model can be used", f"{model} passed validation{error}."
    elif _failed_by_drift(gate):
        verdict = "Profile again on a quiet machine"
        sentence = f"{model} could not be validated, since the machine's speed changed after the profile."
    else:
        verdict, sentence = "Do not rely on this latency model", f"{model} failed validation{error}."
    return Brief(sentence, Origin.MEASURED, verdict=verdict)


def _decision(ledger: Ledger, gate: Cited, scores: dict[str, Cited]) -> Decision:
    ours, held_out = scores["structured_single"], "heldout_context_mape"
    evidence: list[str] = []
    weaknesses: list[Weakness] = []
    if gate["passed"]:
        answer = "**The structured fit**, which passed validation."
        evidence.append(f"In validation, {gate.quote('reason')}.")
    elif _failed_by_drift(gate):
        answer = f"**Measure again before you rely on this latency model:** {gate.quote('reason')}."
    else:
        answer = f"**Do not rely on this latency model.** It failed validation: {gate.quote('reason')}."
    if ours.has(f"{held_out}_pct"):
        evidence.append(f"On prefills at held-out contexts it errs by {ours.estimate(held_out, '_pct')}.")
    if ours.has("beyond_range_mape_pct"):
        evidence.append(f"Beyond its range it errs by {ours.number('beyond_range_mape_pct')}.")
    if rival := _better_rival(scores, "beyond_range_mape_pct", "Beyond the range"):
        weaknesses.append(rival.strip())
    if gate.has("refusal"):
        weaknesses.append(
            Grave("The latency model cannot predict a whole step", f": {gate.quote('refusal')}.")
        )
    elif gate.has("estimated"):
        weaknesses.append(f"Some parts were not timed, and are estimated: {gate.quote('estimated')}.")
    if gate.has("doubts"):
        weaknesses.append(f"Note that {gate.quote('doubts')}.")
    cost_model = f"predictor/{gate['timings']}/cost_model"
    checked_on = [name for name in [_step_table(ledger, gate["timings"], "steps")] if name]
    return Decision(
        question=f"Which predictor for {_label(gate)}, and can it be trusted?",
        subject=subject_of(ledger.stamp(cost_model), ""),
        brief=_brief(gate, ours),
        answer=answer,
        evidence=evidence or ["There are too few prefills to score a fit."],
        weaknesses=weaknesses,
        rests_on=[cost_model, *checked_on],
    )


def _step_table(ledger: Ledger, timings: str, table: str) -> str | None:
    name = f"predictor/{table}" if timings == LOCAL else f"predictor/{timings}/{table}"
    return name if ledger.has(name) else None


def _add_verdict(result: Section, ledger: Ledger, gate: Cited, ablation: Source) -> None:
    scores = {row["candidate"]: row for row in ablation.rows(timings=gate["timings"], tp=gate["tp"])}
    ours, held_out = scores["structured_single"], "heldout_context_mape"
    result.decisions.append(_decision(ledger, gate, scores))
    if not ours.has(f"{held_out}_pct"):
        return
    if rival := _better_rival(scores, f"{held_out}_pct", f"On the held-out contexts of {_label(gate)}"):
        result.notes.append(rival.strip())
    if forest := scores.get("rf_single"):
        result.notes.append(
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
        result.add_figure(
            name,
            f"How well each predictor predicts prefill attention in {_label(gate)}.",
            figure,
            predictions,
            curve,
        )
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
        if row.has("note"):
            result.caveats.append(f"In {_label(row)}, {row.quote('note')}.")
    columns: dict[str, Column] = {
        **TABLE,
        "Passed validation": lambda row: gates.row(timings=row["timings"], tp=row["tp"]).yes_no("passed"),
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
        "for imported measurements. A CPU reads small caches faster than its memory."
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
        "The latency model's attention, by kind of step.", [row for row in kinds if row["rows"]], columns
    )


def _add_gate_parts(result: Section, gates: Source, parts: Source) -> None:
    """A column for each latency model, so that they stand side by side."""

    def cell(gate: Cited) -> Column:
        def text(first: Cited) -> str:
            found = parts.rows(timings=gate["timings"], tp=gate["tp"], part=first["part"])
            if not found:
                return ""
            if not found[0].has("error_pct"):
                return found[0].yes_no("passed")
            return f"{found[0].yes_no('passed')}, {found[0].number('error_pct')} of {found[0].number('limit_pct')}"

        return text

    firsts = {row["part"]: row for row in parts}
    columns: dict[str, Column] = {"Part": name_of("part")}
    columns |= {_label(gate): cell(gate) for gate in gates}
    result.add_table(
        "Whether each part passed validation, with its error and its limit.", firsts.values(), columns
    )


def _add_whole_steps(result: Section, ledger: Ledger, gate: Cited) -> None:
    tables = [_step_table(ledger, gate["timings"], table) for table in ("steps", "step_errors")]
    if not tables[0] or not tables[1]:
        return
    steps = ledger.source(tables[0], *STEP_KEY)
    errors = ledger.source(tables[1], "kind")
    name = gate.name("timings")
    if not len(steps.frame):
        return
    overall = errors.row(kind="all")
    for kind in steps.frame["kind"].unique():
        worst = max(steps.rows(kind=kind), key=lambda row: abs(row["error_pct"]))
        what = f"A whole {worst.name('kind')} step of {name}, the worst of {errors.row(kind=kind).number('steps')}"
        if is_machine_error(errors.row(kind=kind).values):
            what += ", measured after the machine's speed had changed"
        result.add_check(what, worst, "predicted_ms", "measured_ms", "error_pct")
    finding = (
        f"**The latency model** predicts {overall.number('steps')} whole steps of {name} with a mean error of "
        f"{overall.number('mape_pct')}, and {overall.number('worst_pct')} at worst."
    )
    if is_machine_error(overall.values):
        finding = (
            f"**The machine's speed changed** between the profile of {name} and its whole steps: a fixed probe's "
            f"time moved by {overall.number('machine_slowdown_pct')}. So they do not test the model. Their "
            f"mean error is {overall.number('mape_pct')}, and would be about "
            f"{overall.number('mape_without_drift_pct')} with every prediction scaled by as much."
        )
    result.findings.append(finding)
    caption = f"Whole steps of {name} against the sum of their operators, with 90% intervals. "
    caption += "Nothing was fitted to them."
    figure_name = "cost-model" if gate["timings"] == LOCAL else f"cost-model-{gate['timings']}"
    result.add_figure(figure_name, caption, steps_figure(steps.frame), steps)
    by_kind = {
        "Step": name_of("kind"),
        "Steps": "steps",
        "Error": "mape_pct",
        "Bias": "bias_pct",
        "Worst": "worst_pct",
    }
    if any(is_notable(row["machine_slowdown_pct"]) for row in errors):
        by_kind["The machine's slowdown"] = "machine_slowdown_pct"
        by_kind["Error without the machine's drift, estimated"] = "mape_without_drift_pct"
    result.add_table("The same, by kind of step.", errors, by_kind)


def section(ledger: Ledger) -> Section:
    result = Section("Latency predictors", METHOD)
    gates = ledger.source("predictor/gate", "timings", "tp")
    ablation = ledger.source("predictor/ablation", "timings", "tp", "candidate")
    _add_gate_parts(result, gates, ledger.source("predictor/gate_parts", "timings", "tp", "part"))
    for gate in gates:
        _add_verdict(result, ledger, gate, ablation)
        _add_ablation(result, ledger, gate, ablation)
    _add_audit(result, ledger.source("predictor/audit", "timings", "tp"), gates)
    _add_cost_model(result, ledger)
    for gate in gates.rows(tp=1):
        _add_whole_steps(result, ledger, gate)
    return result
