"""The cost model against whole steps, to which it was not fitted."""

import pandas as pd

from inferlab.formats.timing_tables import STEP_SHAPE, step_of_row
from inferlab.intervals import Estimate
from inferlab.predictors.step_cost import StepCostModel
from inferlab.records.tables import Row, records


def check_steps(cost_model: pd.DataFrame, steps: pd.DataFrame) -> list[Row]:
    if 1 not in set(cost_model["tp"]) or (model := StepCostModel.from_table(cost_model, 1)).refusal:
        return []
    checked = []
    for step in records(steps[steps["median_ms"].notna()]):
        price = model.price_step(step_of_row(step))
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
