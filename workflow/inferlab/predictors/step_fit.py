"""Fitting each part of a step to its timings."""

import pandas as pd

from inferlab.architecture.shape import ModelShape
from inferlab.formats.operator_names import dense_timings
from inferlab.formats.timing_tables import rows_of_kind
from inferlab.predictors.attention import REGRESSOR_OF_KIND
from inferlab.predictors.dense import StructuredDenseRegressor
from inferlab.predictors.fitted import Fitted
from inferlab.predictors.stand_ins import stand_ins
from inferlab.predictors.step_cost import LEAST_ATTENTION_POINTS, Part

ROUTING_NOTES = {
    "moe": "the experts that a step touches are estimated for uneven routing",
    "moe_grouped_gemm": "the experts are priced with the routing that their profiler made up",
}


def fit_parts(
    attention: pd.DataFrame, dense: pd.DataFrame, shape: ModelShape | None, tp: int
) -> tuple[dict[str, Part], str | None]:
    """The parts by name, and why they cannot price a step, if they cannot."""
    parts = _attention_parts(attention[attention["tp"] == tp], shape)
    missing = [f"{kind} attention" for kind in ("prefill", "decode") if kind not in parts]
    dense_parts = _dense_parts(dense, tp, shape)
    if shape is None:
        return parts | dense_parts, "they name no model, so the number of layers is unknown; set model"
    estimated, lacking = stand_ins(dense_parts, shape, tp)
    missing += lacking
    refusal = None
    if missing:
        refusal = f"they lack {', '.join(missing)}; time those too, or choose other timings"
    return parts | dense_parts | estimated, refusal


def _attention_parts(attention: pd.DataFrame, shape: ModelShape | None) -> dict[str, Part]:
    layers = shape.layers if shape else None
    notes: tuple[str, ...] = ()
    if shape and shape.short_layers:
        notes = (
            f"{shape.short_layers} of {layers} layers have a window or no attention, "
            "and are priced like the one that was timed",
        )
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
    for name, rows in dense_timings(dense, tp, shape).items():
        first, notes = rows.iloc[0], []
        if first["tp"] != tp:
            notes.append(f"{name} is taken from TP {first['tp']}")
        if name in ROUTING_NOTES:
            notes.append(ROUTING_NOTES[name])
        parts[name] = Part(
            fitted=StructuredDenseRegressor().fit(rows, rows["median_ms"]).fitted_,
            sized_by=first["sized_by"],
            calls=layers if first["per"] == "layer" else 1,
            estimated=tuple(notes),
        )
    return parts
