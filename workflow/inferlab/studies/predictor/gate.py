"""Whether a latency model may be trusted. Every part that a step uses is judged on its own."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from inferlab.architecture.link import Link
from inferlab.architecture.shape import ModelShape
from inferlab.formats.operator_names import dense_timings
from inferlab.formats.timing_tables import rows_of_kind
from inferlab.hardware.drift_verdict import is_notable, remedy
from inferlab.predictors.attention import REGRESSOR_OF_KIND
from inferlab.predictors.parts import LEAST_ATTENTION_POINTS
from inferlab.predictors.step_cost import StepCostModel
from inferlab.records.tables import Row, records
from inferlab.studies.predictor.validate import score_kinds
from inferlab.studies.predictor.whole_steps import describe_drift, is_machine_error
from inferlab.timings.checks import broken_promises
from inferlab.timings.operators.pricer import OperatorPricer
from inferlab.timings.operators.timings import model_or_refusal
from inferlab.timings.pricer import Verdict

# In multiples of `gate_mape_pct`, which is the prefills' limit. Decodes of unequal lengths are not fully
# described by their count, total and longest. A whole step also holds the host's work and the machine's drift.
LIMIT_FACTORS = {"decode": 1.5, "mixed": 1.5, "dense": 2.0, "whole": 3.0}
NOISY_SPREAD_PCT = 5
LEAST_ORDER, LEAST_ORDERED_SIZES = 0.5, 12  # a rank correlation, and the sizes that it takes to tell
LEAST_SIZES = {"tokens": 3, "sequences": 2}
MOST_DISAGREEMENT = 2.5
MOST_NAMED = 4


class Judged(NamedTuple):
    part: str
    failure: str | None
    rows: int | None = None
    error_pct: float | None = None
    limit_pct: float | None = None
    failed_by_drift: bool = False


class Scores(NamedTuple):
    """The predictor study's tables, cut to one set of timings and one TP degree."""

    prefill: Row
    """Of the structured fit."""
    audit: Row
    kinds: pd.DataFrame
    attention: pd.DataFrame
    dense: dict[str, pd.DataFrame]
    """The timings of each operator."""
    model: StepCostModel
    shape: ModelShape | None
    step_errors: pd.DataFrame | None = None
    quality: pd.DataFrame | None = None
    windowed: pd.DataFrame | None = None


def _scores(name: str, tp: int, tables: Mapping[str, pd.DataFrame]) -> Scores:
    def own(table: str) -> pd.DataFrame:
        return tables[table][(tables[table]["timings"] == name) & (tables[table]["tp"] == tp)]

    shape = ModelShape.of(tables["shape"]) if "shape" in tables else None
    return Scores(
        prefill=records(own("ablation").query("candidate == 'structured_single'"))[0],
        audit=records(own("audit"))[0],
        kinds=own("kinds"),
        attention=tables["attention"][tables["attention"]["tp"] == tp],
        dense=dense_timings(tables["dense"], tp, shape),
        model=model_or_refusal(tables["cost_model"], tp),
        shape=shape,
        step_errors=tables.get("step_errors") if tp == 1 else None,
        quality=tables.get("quality"),
        windowed=tables["windowed"].query(f"tp == {tp}") if "windowed" in tables else None,
    )


def _within(part: str, rows: int, error_pct: float, limit_pct: float, errs: str) -> Judged:
    failure = None
    if not error_pct <= limit_pct:
        failure = f"{part} {errs.format(f'{error_pct:.1f}%')}, above the limit of {limit_pct:g}%"
    return Judged(part, failure, rows, error_pct, limit_pct)


def _attention(kind: str, score: Row, rows: int, limit_pct: float) -> Judged:
    part = f"{kind} attention"
    if pd.notna(score["reason"]):
        return Judged(part, f"{part} has {score['reason']}", rows)
    if score.get("monotone_and_nonnegative") is False:
        return Judged(part, f"{part} is predicted to be negative, or to fall as a step grows", rows)
    return _within(
        part, rows, score["heldout_context_mape_pct"], limit_pct, "errs by {} on held-out contexts"
    )


def _fitted_kinds(scores: list[Row], limit_pct: float, layers: str = "") -> list[Judged]:
    """Fewer rows are not fitted: mixed steps are then estimated and marked, and without decodes nothing is priced."""
    return [
        _attention(layers + each["kind"], each, each["rows"], limit_pct * LIMIT_FACTORS.get(each["kind"], 1))
        for each in scores
        if each["rows"] >= LEAST_ATTENTION_POINTS[each["kind"]]
    ]


def _dense_error_pct(rows: pd.DataFrame, model: StepCostModel, name: str) -> float:
    """How far the times are from any that an operator can have.

    Its fit has a knot at every size, so holding sizes out would fault a sparse table for its true bends. But
    from one size to the next, a time neither falls nor grows by more than the size does.
    """
    medians = rows.groupby("size")["median_ms"].median()
    sizes, times = medians.index.to_numpy(float), medians.to_numpy()
    growth = np.diff(np.log(times))
    jumps = np.abs(growth - np.clip(growth, 0, np.diff(np.log(np.maximum(sizes, 1)))))
    misses = np.abs(model.parts[name].fitted.predict({"size": sizes}) / times - 1)
    return float(100 * max(misses.mean(), np.expm1(jumps).mean() if len(jumps) else 0, _disorder(medians)))


def _disorder(medians: pd.Series) -> float:
    """The spread of times that do not follow their sizes. A nearly flat operator shows its faults only so."""
    if len(medians) < LEAST_ORDERED_SIZES or medians.nunique() == 1:
        return 0
    order = np.corrcoef(medians.rank(), np.arange(len(medians)))[0, 1]
    return 0 if order >= LEAST_ORDER else float(medians.quantile(0.9) / medians.quantile(0.1) - 1)


def _agreement(scores: Scores) -> Judged:
    """One kind of step can be wrong by a smooth factor, such as a unit, and fit well. The other kinds then tell."""
    part, rows = "the kinds of attention together", rows_of_kind(scores.attention, "mixed")
    if rows.empty:
        return Judged(part, None)
    variables = REGRESSOR_OF_KIND["mixed"].variables(rows)
    halves = np.array([scores.model.parts[kind].fitted.predict(variables) for kind in ("prefill", "decode")])
    times = rows["median_ms"].to_numpy()
    too_fast, too_slow = np.quantile(halves.max(axis=0) / times, 0.75), np.median(times / halves.sum(axis=0))
    failure = None
    if too_fast > MOST_DISAGREEMENT:
        failure = f"many mixed steps take under 1/{too_fast:.1f} of the time of their prefill or their decodes alone"
    elif too_slow > MOST_DISAGREEMENT:
        failure = f"mixed steps take {too_slow:.1f} times as long as their prefill and their decodes apart"
    return Judged(part, failure, len(rows))


def _whole_steps(kind: Row, limit_pct: float) -> Judged:
    """Steps that ran at another speed than the profile are judged with the prediction scaled as the probe was."""
    part, differs = f"a whole {kind['kind']} step", "differs by {} from the sum of its operators"
    judged = _within(part, kind["steps"], kind["mape_pct"], limit_pct, differs)
    if not (judged.failure and is_machine_error(kind)):
        return judged
    judged = _within(part, kind["steps"], kind["mape_without_drift_pct"], limit_pct, differs)
    if not judged.failure:
        return judged
    failure = f"{part} could not be validated, since the machine's speed changed after the profile"
    return judged._replace(failure=failure, failed_by_drift=True)


def _judge_parts(scores: Scores, limit_pct: float) -> list[Judged]:
    audit, model = scores.audit, scores.model
    judged = []
    if pd.notna(audit["possible"]):
        judged.append(Judged("physics", None if audit["possible"] else audit["reason"]))
    judged.append(_attention("prefill", scores.prefill, scores.prefill["rows_used"], limit_pct))
    judged += _fitted_kinds(records(scores.kinds[scores.kinds["kind"] != "prefill"]), limit_pct)
    if model.window and scores.windowed is not None:
        judged += _fitted_kinds(score_kinds("", scores.windowed), limit_pct, "sliding-window ")
    if model.parts.keys() >= {"prefill", "decode", "mixed"} and not any(each.failure for each in judged):
        judged.append(_agreement(scores))
    for name, rows in scores.dense.items():
        if (sizes := rows["size"].nunique()) < LEAST_SIZES[rows["sized_by"].iloc[0]]:
            too_few = f"the operator {name} has too little data: {sizes} sizes do not tell how its time grows"
            judged.append(Judged(f"the operator {name}", too_few, len(rows)))
            continue
        error_pct, most_pct = _dense_error_pct(rows, model, name), limit_pct * LIMIT_FACTORS["dense"]
        strays = "strays by {} from a time that rises with its size"
        judged.append(_within(f"the operator {name}", len(rows), error_pct, most_pct, strays))
    if scores.step_errors is not None:
        kinds = records(scores.step_errors[scores.step_errors["kind"] != "all"])
        judged += [_whole_steps(kind, limit_pct * LIMIT_FACTORS["whole"]) for kind in kinds]
    if scores.shape and not model.refusal:
        broken = broken_promises(OperatorPricer(model, scores.shape, Link(), Verdict(True, "")))
        judged.append(Judged("the predicted step times", " and ".join(broken) or None))
    return judged


def _doubts(scores: Scores) -> list[str]:
    doubts = []
    if pd.isna(scores.audit["possible"]):
        doubts.append(scores.audit["reason"])
    if scores.quality is not None and (spread := scores.quality["visit_spread_pct"].max()) > NOISY_SPREAD_PCT:
        doubts.append(
            f"the machine was noisy, and repeated measurements of one point typically differ by {spread:.1f}%"
        )
    if scores.step_errors is not None:
        slowdown_pct = max(scores.step_errors["machine_slowdown_pct"].dropna(), key=abs, default=0)
        if is_notable(slowdown_pct):
            doubts.append(f"{describe_drift(slowdown_pct)}: {remedy(slowdown_pct, 'measure_steps')}")
    return doubts


def _gate_row(scores: Scores, judged: list[Judged], limit_pct: float, doubts: Sequence[str]) -> Row:
    failed = [each for each in judged if each.failure]
    failures = [each.failure for each in failed if each.failure]
    if len(failures) > MOST_NAMED:
        failures[MOST_NAMED:] = [f"also failing: {', '.join(each.part for each in failed[MOST_NAMED:])}"]
    errors = [each for each in judged if each.error_pct is not None]
    worst = max(errors, key=lambda each: each.error_pct or 0, default=None)
    success = (
        f"every part is within its limit, and {worst.part} errs most, by {worst.error_pct:.1f}%"
        if worst
        else ""
    )
    is_impossible = any(each.part == "physics" for each in failed)
    return {
        "passed": not failed,
        "reason": "; ".join(failures) or success,
        "heldout_context_mape_pct": scores.prefill["heldout_context_mape_pct"],
        "limit_pct": limit_pct,
        "failed_parts": ", ".join(each.part for each in failed) or None,
        "failed_by_drift": bool(failed) and all(each.failed_by_drift for each in failed),
        "refusal": f"they are {scores.audit['reason']}" if is_impossible else scores.model.refusal,
        "estimated": "; ".join(scores.model.estimates(scores.model.parts)) or None,
        "doubts": "; ".join([*doubts, *_doubts(scores)]) or None,
    }


def gate_tables(
    name: str, tables: Mapping[str, pd.DataFrame], limit_pct: float, doubts: Sequence[str] = ()
) -> tuple[list[Row], list[Row]]:
    """For one set of timings, a row for each TP degree, and one for each part that was judged.

    `doubts` are those that their import raised.
    """
    gates, parts = [], []
    for tp in tables["audit"].loc[tables["audit"]["timings"] == name, "tp"].tolist():
        scores, labels = _scores(name, tp, tables), {"timings": name, "tp": tp}
        judged = _judge_parts(scores, limit_pct)
        gates.append(labels | _gate_row(scores, judged, limit_pct, doubts))
        parts += [labels | each._asdict() | {"passed": each.failure is None} for each in judged]
    return gates, parts
