"""How good the cost model is: each kind of attention on held-out contexts, and whole steps."""

import pandas as pd

from inferlab.formats.timing_tables import STEP_SHAPE
from inferlab.intervals import Estimate, clustered_mean
from inferlab.predictors.attention import REGRESSOR_OF_KIND, rows_of_kind
from inferlab.predictors.holdout import heldout_predictions, too_little_data
from inferlab.predictors.step_cost import StepCostModel
from inferlab.records.tables import Row, records


def score_kinds(name: str, attention: pd.DataFrame) -> list[Row]:
    scores = []
    for tp, table in attention.groupby("tp"):
        for kind, regressor in REGRESSOR_OF_KIND.items():
            rows = rows_of_kind(table, kind)
            score = {"timings": name, "tp": tp, "kind": kind, "rows": len(rows)}
            score["reason"] = too_little_data(rows, regressor)
            if score["reason"] is None:
                held_out = heldout_predictions(rows, regressor)
                errors = held_out["error_pct"]
                score |= (
                    clustered_mean(errors, held_out["context"])
                    .clipped(0)
                    .columns("heldout_context_mape", "_pct")
                )
                score["unequal_mape_pct"] = errors[
                    held_out["decode_kv_mean"] < held_out["decode_kv_max"]
                ].mean()
                score["interval_coverage_pct"] = 100 * held_out["covered"].mean()
            scores.append(score)
    return scores


def _decode_contexts(step: Row) -> list[int]:
    """Contexts with the step's count, total and longest, which is all that a price depends on."""
    others = step["n_decodes"] - 1
    if others < 0:
        return []
    each, spare = divmod(
        round(step["decode_kv_mean"] * step["n_decodes"]) - step["decode_kv_max"], max(others, 1)
    )
    return [step["decode_kv_max"], *(each + (index < spare) for index in range(others))]


def check_steps(cost_model: pd.DataFrame, steps: pd.DataFrame) -> list[Row]:
    """Whole-model steps against the sum of their parts. The model was not fitted to them."""
    if 1 not in set(cost_model["tp"]) or (model := StepCostModel.from_table(cost_model, 1)).refusal:
        return []
    checked = []
    for step in records(steps[steps["median_ms"].notna()]):
        prefill = step["prefill_chunk_size"], step["kv_cache_size"]
        price = model.price([prefill] * (step["batch_size"] - step["n_decodes"]), _decode_contexts(step))
        checked.append(
            {name: step[name] for name in STEP_SHAPE.names}
            | Estimate(price.ms, price.low_ms, price.high_ms).columns("predicted", "_ms")
            | {"measured_ms": step["median_ms"], "error_pct": 100 * (price.ms / step["median_ms"] - 1)}
        )
    return checked


def summarize_steps(checked: pd.DataFrame) -> list[Row]:
    return [
        {
            "kind": kind,
            "steps": len(errors),
            "mape_pct": errors.abs().mean(),
            "bias_pct": errors.mean(),
            "worst_pct": errors.abs().max(),
        }
        for kind, errors in [("all", checked["error_pct"]), *checked.groupby("kind")["error_pct"]]
        if len(errors)
    ]
