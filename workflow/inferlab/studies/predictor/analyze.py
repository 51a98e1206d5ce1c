"""Scores, from the candidates' predictions."""

import pandas as pd

from inferlab.intervals import Estimate, clustered_mean
from inferlab.records.tables import Row, records
from inferlab.studies.predictor.settings import FEW_POINTS

KEY = ["timings", "tp", "candidate"]


def _with_errors(predictions: pd.DataFrame) -> pd.DataFrame:
    return predictions.assign(
        error=100 * (predictions["predicted_ms"] / predictions["measured_ms"] - 1).abs()
    )


def _mape(rows: pd.DataFrame, independent: str) -> Estimate:
    return clustered_mean(rows["error"], rows[independent]).clipped(0)


def ablation(fits: pd.DataFrame, predictions: pd.DataFrame) -> list[Row]:
    errors = dict(iter(_with_errors(predictions).groupby(KEY)))
    scored = []
    for fit in records(fits):
        if (rows := errors.get(tuple(fit[name] for name in KEY))) is not None:
            fitted, context, beyond, drawn = (
                rows[rows["protocol"] == protocol] for protocol in ("fit", "context", "beyond", "points")
            )
            fit |= {
                "fit_mape_pct": fitted["error"].mean(),
                "heldout_context_worst_pct": context["error"].max(),
            }
            fit |= _mape(context, "kv_cache_size").columns("heldout_context_mape", "_pct")
            fit |= _mape(beyond, "kv_cache_size").columns("beyond_range_mape", "_pct")
            fit |= _mape(drawn[drawn["points"] == FEW_POINTS], "draw").columns("from_48_points_mape", "_pct")
        scored.append(fit)
    return scored


def learning_curve(predictions: pd.DataFrame) -> list[Row]:
    drawn = _with_errors(predictions[predictions["protocol"] == "points"])
    return [
        dict(zip([*KEY, "points"], key, strict=True)) | _mape(rows, "draw").columns("mape", "_pct")
        for key, rows in drawn.groupby([*KEY, "points"])
    ]
