"""A layer's time, dealt out to Vidur's operators.

A layer is timed whole, since its small operators take longer between its products than alone. The products are
also timed by themselves. What they leave goes to the small operators, by the values that each reads and writes.
"""

import numpy as np
import pandas as pd

from inferlab.architecture.operators import Elementwise, Role, dense_operators
from inferlab.architecture.shape import ModelShape
from inferlab.errors import InputError
from inferlab.formats.operator_names import dense_timings
from inferlab.formats.timing_tables import EXPERTS, PRODUCT_ROLES
from inferlab.formats.vidur import LAYER_RATIO, ROLES
from inferlab.formats.vidur_export import GROUPED_PRODUCT
from inferlab.predictors.dense import StructuredDenseRegressor

NAME_OF_ROLE = {role: name for name, roles in ROLES.items() for role in roles}
LEAST_SMALL_SHARE = 0.02  # timed apart, the products can add up to more than their layer
RESIDUAL_PASSES = 6  # two additions, of two operands and a sum


def _shares(layer_ms: pd.Series, products: pd.DataFrame, shape: ModelShape, tp: int) -> pd.DataFrame:
    """A row for each size, which adds up to 1."""
    times = pd.DataFrame(index=layer_ms.index)
    for name, rows in products.sort_values("size").groupby("operator"):
        times[NAME_OF_ROLE[PRODUCT_ROLES[name]]] = np.interp(times.index, rows["size"], rows["median_ms"])
    small_ms = np.maximum(layer_ms - times.sum(axis=1), LEAST_SMALL_SHARE * layer_ms)
    values = {"add": RESIDUAL_PASSES * shape.hidden_size}
    for role, (operator, _, _) in dense_operators(shape, tp).items():
        if isinstance(operator, Elementwise) and role in NAME_OF_ROLE and role != Role.EMBEDDING:
            values[NAME_OF_ROLE[role]] = operator.values
    for name, count in values.items():
        times[name] = times.get(name, 0) + small_ms * count / sum(values.values())
    return times.div(times.sum(axis=1), axis=0)


def _rising_parts(layer_ms: pd.Series, shares: pd.DataFrame) -> pd.DataFrame:
    """They add up to the layer at each size, and none falls."""
    parts, rows = np.zeros(shares.shape[1]), []
    for total_ms, wanted in zip(layer_ms, shares.to_numpy(), strict=True):
        behind = np.maximum(wanted * total_ms - parts, 0)
        if behind.any():
            parts = parts + max(total_ms - parts.sum(), 0) * behind / behind.sum()
        rows.append(parts)
    return pd.DataFrame(rows, shares.index, shares.columns)


def _fitted(times: pd.Series) -> pd.Series:
    sizes = times.index.to_frame()
    return pd.Series(StructuredDenseRegressor().fit(sizes, times).predict(sizes), times.index)


def vidur_operators(dense: pd.DataFrame, products: pd.DataFrame, shape: ModelShape) -> pd.DataFrame:
    """`tp`, `size`, and each operator's milliseconds under Vidur's name for it, and `LAYER_RATIO`."""
    tables = []
    for tp in sorted(set(dense["tp"].tolist())):
        own = products[(products["tp"] == tp) & products["median_ms"].notna()]
        timings = {
            name: rows.set_index("size", drop=False).sort_index()
            for name, rows in dense_timings(dense, tp, shape).items()
        }
        if own.empty or not {"layer", "embedding"} <= timings.keys():
            raise InputError(
                f"The profile has no times of a layer and its GEMMs at TP {tp}, which mlp.csv needs. If it was "
                "kept from an earlier release, run `--forcerun measure_dense`; otherwise the layer did not fit."
            )
        layer_ms = _fitted(timings["layer"]["median_ms"])
        table = _rising_parts(layer_ms, _shares(layer_ms, own, shape, tp))
        table[LAYER_RATIO] = timings["layer"]["median_ms"] / table.sum(axis=1)
        table["emb"] = np.interp(table.index, timings["embedding"].index, timings["embedding"]["median_ms"])
        if EXPERTS in timings:
            table[GROUPED_PRODUCT] = timings[EXPERTS]["median_ms"]
        tables.append(table.reset_index().assign(tp=tp))
    return pd.concat(tables, ignore_index=True)
