"""The same steps with attention priced as Vidur prices it: a forest for prefills plus one for decodes."""

from bisect import bisect_left
from functools import cache

import numpy as np
import pandas as pd

from inferlab.architecture.link import Link
from inferlab.architecture.shape import ModelShape
from inferlab.predictors.attention import rows_of_kind
from inferlab.predictors.formula import Array
from inferlab.predictors.rivals import vidur_forest
from inferlab.predictors.step_cost import StepCostModel
from inferlab.studies.replay.pricing import Prefills, Priced, Pricing


class ForestTable:
    """A forest on two features is constant between its thresholds, so it can be looked up exactly."""

    def __init__(self, first: pd.Series, second: pd.Series, times: pd.Series) -> None:
        self.forest = vidur_forest()[-1].fit(np.column_stack([first, second]), times)
        trees = [estimator.tree_ for estimator in self.forest.estimators_]
        self._edges = [
            np.unique(np.concatenate([tree.threshold[tree.feature == feature] for tree in trees])).tolist()
            for feature in (0, 1)
        ]
        self._strip = cache(self._predict_strip)

    def _inside(self, feature: int) -> Array:
        edges = np.array([-1, *self._edges[feature], 1e30])
        return np.asarray((edges[:-1] + edges[1:]) / 2)

    def _predict_strip(self, index: int) -> list[float]:
        second = self._inside(1)
        return list(
            self.forest.predict(np.column_stack([np.full(len(second), self._inside(0)[index]), second]))
        )

    def __call__(self, first: float, second: float) -> float:
        return float(self._strip(bisect_left(self._edges[0], first))[bisect_left(self._edges[1], second)])


class ForestPricing(Pricing):
    def __init__(self, model: StepCostModel, shape: ModelShape, link: Link, attention: pd.DataFrame) -> None:
        super().__init__(model, shape, link)
        prefill, decode = (
            rows_of_kind(attention[attention["tp"] == model.tp], kind) for kind in ("prefill", "decode")
        )
        squared = prefill["prefill_chunk_size"].astype(float) ** 2
        self._prefill = ForestTable(prefill["kv_cache_size"], squared, prefill["median_ms"] * shape.layers)
        self._decode = ForestTable(
            decode["batch_size"], decode["kv_cache_size"], decode["median_ms"] * shape.layers
        )
        self.decode = lambda _chunk, _context, *batch: self.attention((), *batch)

    def attention(self, prefills: Prefills, decodes: int, decode_tokens: int, longest: int) -> Priced:
        ms = self._decode(decodes, decode_tokens / decodes) if decodes else 0
        if prefills:
            ms += self._prefill(
                sum(context for _, context in prefills), sum(chunk**2 for chunk, _ in prefills)
            )
        return ms, False
