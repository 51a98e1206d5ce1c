"""The cost model against whole steps, to which it was not fitted."""

import math

import pandas as pd

from inferlab.formats.timing_tables import STEP_SHAPE, step_of_row
from inferlab.hardware.drift_verdict import explains_error
from inferlab.intervals import Estimate
from inferlab.predictors.step_cost import StepCostModel
from inferlab.records.tables import Row, records


def check_steps(cost_model: pd.DataFrame, steps: pd.DataFrame) -> list[Row]:
    if 1 not in set(cost_model["tp"]) or (model := StepCostModel.from_table(cost_model, 1)).refusal:
        return []
    checked = []
    for step in records(steps[steps["median_ms"].notna()]):
        price = model.price_step(step_of_row(step))
        ratio = price.ms / step["median_ms"]
        slowdown_pct = step.get("machine_slowdown_pct", math.nan)  # imported steps have no probe
        checked.append(
            {name: step[name] for name in STEP_SHAPE.names}
            | Estimate(price.ms, price.low_ms, price.high_ms).columns("predicted", "_ms")
            | {"measured_ms": step["median_ms"], "error_pct": 100 * (ratio - 1)}
            | {
                "machine_slowdown_pct": slowdown_pct,
                "error_without_drift_pct": ratio * (100 + slowdown_pct) - 100,
            }
        )
    return checked


def summarize_steps(checked: pd.DataFrame) -> list[Row]:
    return [
        {
            "kind": kind,
            "steps": len(rows),
            "mape_pct": rows["error_pct"].abs().mean(),
            "bias_pct": rows["error_pct"].mean(),
            "worst_pct": rows["error_pct"].abs().max(),
            "machine_slowdown_pct": rows["machine_slowdown_pct"].mean(),
            "mape_without_drift_pct": rows["error_without_drift_pct"].abs().mean(),
            "bias_without_drift_pct": rows["error_without_drift_pct"].mean(),
        }
        for kind, rows in [("all", checked), *checked.groupby("kind")]
        if len(rows)
    ]


def is_machine_error(summary: Row) -> bool:
    """Whether the error in a row of `summarize_steps` is put on the machine's change of speed."""
    # A change of speed moves all steps one way, so it does not explain errors that scatter.
    is_one_way: bool = abs(summary["bias_pct"]) >= summary["mape_pct"] / 2
    return is_one_way and explains_error(
        summary["machine_slowdown_pct"], summary["bias_pct"], summary["bias_without_drift_pct"]
    )


def describe_drift(slowdown_pct: float) -> str:
    change = f"{abs(slowdown_pct):.0f}% {'more' if slowdown_pct > 0 else 'less'} time"
    return (
        f"the machine's speed changed, and a fixed probe took {change} beside whole steps than in the profile"
    )
