"""Every candidate's predictions under every protocol. Each is tested on the same single-request prefills."""

import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from inferlab.predictors import rivals
from inferlab.predictors.attention import StructuredAttentionPrefillRegressor
from inferlab.predictors.holdout import too_little_data
from inferlab.predictors.solver import FOLDS, deal_folds
from inferlab.records.journal import progress
from inferlab.records.tables import Row
from inferlab.studies.predictor.settings import FEW_POINTS, Ablation

CANDIDATES: dict[str, Callable[[], Any]] = {
    "structured_single": StructuredAttentionPrefillRegressor,
    "rf_single": rivals.vidur_forest,
    "rf_all": rivals.vidur_forest,
    "rf_tuned": rivals.TunedForest,
    "monotone_boosting": rivals.monotone_boosting,
    "interpolation": rivals.TableInterpolation,
    "polynomial": rivals.Polynomial,
}
FEATURES = ["prefill_chunk_size", "kv_cache_size"]
LEAST_TEST_POINTS = 8


class Split(NamedTuple):
    protocol: str
    draw: int
    train: pd.DataFrame
    test: pd.DataFrame


def splits(pool: pd.DataFrame, singles: pd.DataFrame, settings: Ablation) -> Iterator[Split]:
    """Training sets come from the pool, and test sets from the single prefills."""
    folds = deal_folds(singles["kv_cache_size"].to_numpy(float))
    for fold in range(FOLDS):
        test = singles[folds == fold]
        yield Split("context", fold, pool[~pool["kv_cache_size"].isin(test["kv_cache_size"])], test)

    half = singles[FEATURES].sum(axis=1).max() / 2
    near = pool[pool[FEATURES].sum(axis=1) <= half]
    if len(near):
        yield Split("beyond", 0, near, singles[singles[FEATURES].sum(axis=1) > half])

    for points in sorted({FEW_POINTS, *settings.curve_points}):
        for draw in range(settings.draws if points + LEAST_TEST_POINTS <= len(singles) else 0):
            train = pool.sample(points, random_state=draw)
            yield Split("points", draw, train, singles.drop(train.index, errors="ignore"))


def is_monotone_and_nonnegative(model: Any, singles: pd.DataFrame) -> bool:
    """Along every row and column of a dense grid over the measured range."""

    def sweep(values: pd.Series) -> Any:
        low, high = values.min(), values.max()
        return np.unique(np.r_[np.linspace(low, high, 48), np.geomspace(low + 1, high + 1, 48) - 1].round())

    chunks, contexts = (sweep(singles[name]) for name in FEATURES)
    grid = pd.MultiIndex.from_product([chunks, contexts], names=FEATURES).to_frame(index=False)
    times = model.predict(grid).reshape(len(chunks), len(contexts))
    rounding = 1e-9 * np.abs(times).max()
    return bool(times.min() >= 0 and all((np.diff(times, axis=axis) >= -rounding).all() for axis in (0, 1)))


def try_candidate(
    candidate: str, attention: pd.DataFrame, settings: Ablation
) -> tuple[Row, list[pd.DataFrame]]:
    """The fit on all rows of one TP degree, and the predictions of each split."""
    prefills = attention[attention["is_prefill"] & attention["median_ms"].notna()]
    singles = prefills[prefills["kind"] == "prefill"]
    pool = prefills if candidate == "rf_all" else singles
    fit: Row = {
        "rows_used": len(pool),
        "duplicate_feature_groups": (pool.groupby(FEATURES).size() > 1).sum(),
        "reason": too_little_data(singles, StructuredAttentionPrefillRegressor),
    }
    if len(singles) < FOLDS:
        return fit, []
    predictions = []
    for split in [
        Split("fit", 0, pool, singles),
        *([] if fit["reason"] else splits(pool, singles, settings)),
    ]:
        start = time.perf_counter()
        model = CANDIDATES[candidate]().fit(split.train[FEATURES], split.train["median_ms"])
        if split.protocol == "fit":
            fit["fit_s"] = time.perf_counter() - start
            fit["monotone_and_nonnegative"] = is_monotone_and_nonnegative(model, singles)
        test = split.test[FEATURES]
        times = {"measured_ms": split.test["median_ms"], "predicted_ms": model.predict(test)}
        predictions.append(
            test.assign(protocol=split.protocol, points=len(split.train), draw=split.draw, **times)
        )
    return fit, predictions


def compare_candidates(
    name: str, attention: pd.DataFrame, settings: Ablation
) -> tuple[list[Row], pd.DataFrame]:
    chosen = [each for each in CANDIDATES if each in ("structured_single", *settings.candidates)]
    fits, predictions = [], []
    cells = [(tp, candidate) for tp in sorted(set(attention["tp"])) for candidate in chosen]
    for tp, candidate in progress(cells, f"Predictors on {name}"):
        fit, tested = try_candidate(candidate, attention[attention["tp"] == tp], settings)
        labels = {"timings": name, "tp": tp, "candidate": candidate}
        fits.append(labels | fit)
        predictions += [frame.assign(**labels) for frame in tested]
    return fits, pd.concat(predictions or [pd.DataFrame()], ignore_index=True)
