"""Fitting each part of a step to its timings."""

import pandas as pd

from inferlab.architecture.shape import ModelShape
from inferlab.formats.operator_names import dense_timings
from inferlab.formats.timing_tables import EXPERTS, rows_of_kind
from inferlab.predictors.attention import REGRESSOR_OF_KIND
from inferlab.predictors.dense import StructuredDenseRegressor
from inferlab.predictors.fitted import Fitted
from inferlab.predictors.parts import LEAST_ATTENTION_POINTS, WINDOWED, Part
from inferlab.predictors.stand_ins import stand_ins

EXPECTED_EXPERTS = "the experts that a step touches are estimated for uneven routing"
SAME_EXPERTS = (
    "the experts were timed with all tokens sent to the same ones, which can be three times too fast"
)
ROUTING_NOTES = {
    "moe": EXPECTED_EXPERTS,
    EXPERTS: EXPECTED_EXPERTS,
    "moe_grouped_gemm": "the experts' time assumes their profiler's synthetic routing",
}


def fit_parts(
    attention: pd.DataFrame,
    dense: pd.DataFrame,
    shape: ModelShape | None,
    tp: int,
    windowed: pd.DataFrame | None = None,
) -> tuple[dict[str, Part], str | None]:
    """The parts by name, and why they cannot price a step, if they cannot."""
    parts = _attention_parts(attention[attention["tp"] == tp], shape, _windowed_parts(windowed, shape, tp))
    missing = [f"{kind} attention" for kind in ("prefill", "decode") if kind not in parts]
    dense_parts = _dense_parts(dense, tp, shape)
    if shape is None:
        return (
            parts | dense_parts,
            "its profile names no model, so the number of layers is unknown; set model",
        )
    estimated, lacking = stand_ins(dense_parts, shape, tp)
    missing += lacking
    refusal = None
    if missing:
        refusal = f"its profile lacks {', '.join(missing)}; time those too, or choose another profile"
    return parts | dense_parts | estimated, refusal


def _windowed_parts(windowed: pd.DataFrame | None, shape: ModelShape | None, tp: int) -> dict[str, Part]:
    """All three kinds, or none."""
    if windowed is None or shape is None:
        return {}
    rows = windowed[(windowed["tp"] == tp) & (windowed["window"] == shape.window)]
    parts = _kinds(rows, shape.short_layers, ())
    if parts.keys() != REGRESSOR_OF_KIND.keys():
        return {}
    return {WINDOWED + kind: part for kind, part in parts.items()}


def _attention_parts(
    attention: pd.DataFrame, shape: ModelShape | None, windowed: dict[str, Part]
) -> dict[str, Part]:
    if shape is None or not shape.short_layers:
        return _kinds(attention, shape.layers if shape else None, ())
    if windowed:
        return _kinds(attention, shape.layers - shape.short_layers, ()) | windowed
    note = (
        f"{shape.short_layers} of {shape.layers} layers have a window or no attention, "
        "and are assumed to take as long as the one that was timed"
    )
    return _kinds(attention, shape.layers, (note,))


def _kinds(attention: pd.DataFrame, layers: int | None, notes: tuple[str, ...]) -> dict[str, Part]:
    parts = {}
    for kind, regressor in REGRESSOR_OF_KIND.items():
        if len(rows := rows_of_kind(attention, kind)) >= LEAST_ATTENTION_POINTS[kind]:
            parts[kind] = Part(regressor().fit(rows, rows["median_ms"]).fitted_, "attention", layers, notes)
    if parts.keys() == {"prefill", "decode"}:
        prefill, decode = parts["prefill"].fitted, parts["decode"].fitted
        weights = prefill.weights | {
            formula: weight + prefill.weights.get(formula, 0) for formula, weight in decode.weights.items()
        }
        summed = Fitted(weights, min(prefill.interval, decode.interval), prefill.ranges | decode.ranges)
        notes = (*notes, "a mixed step's attention is its prefill plus its decodes")
        parts["mixed"] = Part(summed, "attention", layers, notes)
    return parts


def _dense_parts(dense: pd.DataFrame, tp: int, shape: ModelShape | None) -> dict[str, Part]:
    parts, layers = {}, shape.layers if shape else None
    timings = dense_timings(dense, tp, shape)
    for name, rows in timings.items():
        first, notes = rows.iloc[0], []
        if first["tp"] != tp:
            notes.append(f"{name} is taken from TP {first['tp']}")
        if name in ROUTING_NOTES:
            notes.append(ROUTING_NOTES[name])
        if name == "layer" and shape and shape.experts and EXPERTS not in timings:
            notes.append(SAME_EXPERTS)
        parts[name] = Part(
            fitted=StructuredDenseRegressor().fit(rows, rows["median_ms"]).fitted_,
            sized_by=first["sized_by"],
            calls=layers if first["per"] == "layer" else 1,
            estimated=tuple(notes),
        )
    return parts
