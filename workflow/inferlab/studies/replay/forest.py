"""The same steps with attention priced as Vidur prices it: a forest for prefills plus one for decodes."""

from bisect import bisect_left
from functools import cache

import numpy as np
import pandas as pd

from inferlab.formats.timing_tables import rows_of_kind
from inferlab.predictors.formula import Array
from inferlab.predictors.rivals import vidur_forest
from inferlab.serving.work import StepTimer, Work
from inferlab.timings.operators.pricer import OperatorPricer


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


class ForestTimer(StepTimer):
    """Only for comparison. A forest follows the noise of its timings, so it need not be monotone."""

    def __init__(self, others: OperatorPricer, attention: pd.DataFrame, layers: int) -> None:
        """`others` prices all but attention."""
        self._others = others.timer
        prefill, decode = rows_of_kind(attention, "prefill"), rows_of_kind(attention, "decode")
        squared = prefill["prefill_chunk_size"].astype(float) ** 2
        self._prefill = ForestTable(prefill["kv_cache_size"], squared, prefill["median_ms"] * layers)
        self._decode = ForestTable(
            decode["batch_size"], decode["kv_cache_size"], decode["median_ms"] * layers
        )

    def ms(self, work: Work) -> float:
        ms = self._others.without_attention_ms(work)
        if work.decode_count:
            ms += self._decode(work.decode_count, work.decode_tokens / work.decode_count)
        if chunks := work.prefills + work.drafts:
            ms += self._prefill(
                sum(each.computed for each in chunks), sum(each.scheduled**2 for each in chunks)
            )
        return ms
