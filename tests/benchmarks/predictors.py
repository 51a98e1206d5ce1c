"""The predictors on public GPU timings: python tests/benchmarks/predictors.py FOLDER

FOLDER holds vidur-format/ and vllm-runs/, as docs/benchmarks.md describes.
"""

import statistics
import sys
import time
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from inferlab.formats.timing_files import timing_files
from inferlab.formats.timing_tables import rows_of_kind
from inferlab.formats.timings import read_timings
from inferlab.predictors import StructuredAttentionPrefillRegressor
from inferlab.predictors.active import choose_points
from inferlab.predictors.attention import REGRESSOR_OF_KIND
from inferlab.predictors.holdout import heldout_predictions
from inferlab.studies.predictor import analyze
from inferlab.studies.predictor.audit import audit
from inferlab.studies.predictor.measure import CANDIDATES, FEATURES, compare_candidates
from inferlab.studies.predictor.physics import Ceilings
from inferlab.studies.predictor.settings import Ablation

H800 = "vidur-format/h800-llama-3.1-405b"
TABLES = [
    (H800, 1),
    ("vidur-format/a800-llama-2-7b", 1),
    ("vidur-format/a800-qwen3-30b-a3b", 2),
    ("vllm-runs/rtx4090-llama-3.1-8b", 1),
    ("vllm-runs/rtxpro6000-qwen3-32b", 2),
]
NOT_USED_IN_DESIGN = [(H800, 2), (H800, 4), (H800, 8)]
SCORES = ["heldout_context_mape_pct", "beyond_range_mape_pct", "from_48_points_mape_pct"]


def load(folder, tp=None):
    return read_timings(timing_files(str(Path(sys.argv[1], folder))), select={"tp": tp and [tp]}).attention


def fit_time_ratio(rows):
    def seconds(candidate):
        start = time.perf_counter()
        CANDIDATES[candidate]().fit(rows[FEATURES], rows["median_ms"])
        return time.perf_counter() - start

    return statistics.median(seconds("structured_single") / seconds("rf_single") for _ in range(5))


def adaptive_error_pct(rows, points):
    times = pd.Series(dtype=float)
    while len(times) < points:
        chosen = choose_points(
            StructuredAttentionPrefillRegressor, rows[FEATURES], times, min(6, points - len(times))
        )
        times = pd.concat([times, rows["median_ms"][chosen]])
    rest = rows.drop(times.index)
    predicted = StructuredAttentionPrefillRegressor().fit(rows.loc[times.index], times).predict(rest)
    return 100 * (predicted / rest["median_ms"] - 1).abs().mean()


def main():
    candidates = list(CANDIDATES) if "--all" in sys.argv else ["rf_single"]
    covered = []
    for folder, tp in TABLES + NOT_USED_IN_DESIGN:
        attention = load(folder, tp)
        fits, predictions = compare_candidates(
            folder, attention, Ablation(candidates=candidates, curve_points=[], draws=10)
        )
        scores = pd.DataFrame(analyze.ablation(pd.DataFrame(fits), predictions)).set_index("candidate")[
            SCORES
        ]
        scores.loc["structured / forest"] = scores.loc["structured_single"] / scores.loc["rf_single"]
        print(f"\n{folder}, TP {tp}\n{scores.round(2).to_string()}")
        print(f"fit time / the forest's: {fit_time_ratio(rows_of_kind(attention, 'prefill')):.3f}")
        for kind, regressor in REGRESSOR_OF_KIND.items():
            if len(rows := rows_of_kind(attention, kind)) < 24:
                continue
            equal = rows["decode_kv_mean"] == rows["decode_kv_max"]
            held_out = heldout_predictions(rows, regressor)
            line = f"{kind}: {held_out['error_pct'].mean():.2f}%, intervals cover {held_out['covered'].mean():.1%}"
            if not equal.all():
                alone = heldout_predictions(rows[equal], regressor)["error_pct"].mean()
                line += f"; without the unequal steps {alone:.2f}%"
            print(line)
            if kind == "prefill" and (folder, tp) in TABLES:
                covered += held_out["covered"].tolist()
    print(f"\n90% prefill intervals cover {statistics.mean(covered):.1%}, pooled over the five tables")
    for tp in (1, 2, 4, 8):
        error = adaptive_error_pct(rows_of_kind(load(H800, tp), "prefill"), 64)
        print(f"64 points chosen adaptively from {H800}, TP {tp}: {error:.2f}% on the rest")
    for folder in ("vidur-format/a100-qwen2-moe", H800):
        for row in audit(folder, load(folder), pd.DataFrame(), None, Ceilings()):
            print(f"audit of {folder}, TP {row['tp']}: {row['reason'] or 'possible'}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
