"""Each kind of attention, on contexts that its fit never saw."""

import pandas as pd

from inferlab.formats.timing_tables import rows_of_kind
from inferlab.intervals import clustered_mean
from inferlab.predictors.attention import REGRESSOR_OF_KIND
from inferlab.predictors.holdout import heldout_predictions, too_little_data
from inferlab.records.tables import Row

# Points and contexts. These grids are sparser than the prefills', and fewer still tell noise from a curve.
LEAST_DATA = {"decode": (12, 3), "mixed": (24, 3)}


def score_kinds(name: str, attention: pd.DataFrame) -> list[Row]:
    scores = []
    for tp, table in attention.groupby("tp"):
        for kind, regressor in REGRESSOR_OF_KIND.items():
            rows = rows_of_kind(table, kind)
            score = {"timings": name, "tp": tp, "kind": kind, "rows": len(rows)}
            score["reason"] = too_little_data(rows, regressor, *LEAST_DATA.get(kind, ()))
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
