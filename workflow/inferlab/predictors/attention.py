"""One layer's attention time for each kind of step. The three run different kernels, so each has a fit."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from inferlab.predictors import terms
from inferlab.predictors.formula import Variables
from inferlab.predictors.structured import StructuredRegressor, column


def _prefill_variables(X: pd.DataFrame) -> Variables:
    if "prefill_chunk_size" not in X and "prefill_chunk_size_squared" in X:
        chunk = np.sqrt(column(X, "prefill_chunk_size_squared"))
    else:
        chunk = column(X, "prefill_chunk_size")
    variables = {"chunk": chunk, "context": column(X, "kv_cache_size")}
    if "window" in X and X["window"].notna().all():
        variables["window"] = column(X, "window")
    return variables


def _window_terms(variables: Variables) -> list[terms.Term]:
    return terms.within_window(int(variables["window"][0])) if "window" in variables else []


def _decode_variables(X: pd.DataFrame, count: str, mean: str) -> Variables:
    decodes, contexts = column(X, count), column(X, mean)
    longest = column(X, "decode_kv_max") if "decode_kv_max" in X else contexts
    return {"decodes": decodes, "decode_tokens": decodes * contexts, "longest": longest}


class StructuredAttentionPrefillRegressor(StructuredRegressor):
    """From `kv_cache_size` and `prefill_chunk_size` or, as Vidur has it, `prefill_chunk_size_squared`."""

    columns = ("kv_cache_size", "prefill_chunk_size_squared")
    ranged = ("chunk", "context", "context + chunk")
    grouped_by = "context"

    @classmethod
    def variables(cls, X: pd.DataFrame) -> Variables:
        return _prefill_variables(X)

    @classmethod
    def candidate_terms(cls, variables: Variables) -> Sequence[terms.Term]:
        return [*terms.PREFILL, *_window_terms(variables)]


class StructuredAttentionDecodeRegressor(StructuredRegressor):
    """From `batch_size`, the mean context `kv_cache_size` and, if they differ, the longest `decode_kv_max`."""

    columns = ("batch_size", "kv_cache_size")
    ranged = ("decodes", "decode_tokens", "longest")
    grouped_by = "longest"

    @classmethod
    def variables(cls, X: pd.DataFrame) -> Variables:
        return _decode_variables(X, "batch_size", "kv_cache_size")

    @classmethod
    def candidate_terms(cls, variables: Variables) -> Sequence[terms.Term]:
        return terms.DECODE


class StructuredAttentionMixedRegressor(StructuredRegressor):
    """From one prefill's columns, `n_decodes`, `decode_kv_mean` and, if they differ, `decode_kv_max`."""

    columns = ("kv_cache_size", "prefill_chunk_size", "n_decodes", "decode_kv_mean")
    ranged = (*StructuredAttentionPrefillRegressor.ranged, *StructuredAttentionDecodeRegressor.ranged)
    grouped_by = "longest"

    @classmethod
    def variables(cls, X: pd.DataFrame) -> Variables:
        return {**_prefill_variables(X), **_decode_variables(X, "n_decodes", "decode_kv_mean")}

    @classmethod
    def candidate_terms(cls, variables: Variables) -> Sequence[terms.Term]:
        return [*terms.MIXED, *_window_terms(variables)]


REGRESSOR_OF_KIND: dict[str, type[StructuredRegressor]] = {
    "prefill": StructuredAttentionPrefillRegressor,
    "decode": StructuredAttentionDecodeRegressor,
    "mixed": StructuredAttentionMixedRegressor,
}
