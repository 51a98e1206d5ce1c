"""The catalog's own grouping and smoothing, against the libraries that they stand in for."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import isotonic_regression

from inferlab.timings.catalog.curve import rising
from inferlab.timings.catalog.files import grouped, medians


def table_of(rows):
    rng = np.random.default_rng(rows)
    return pd.DataFrame(
        {
            "backend": pd.Categorical(rng.choice(["b", "a", "c"], rows), ["c", "unused", "a", "b"]),
            "n": rng.choice([1, 300, 70_000], rows),
            "m": rng.integers(1, 9, rows),
            "latency": rng.random(rows),
        }
    )


@pytest.mark.parametrize("rows", [0, 1, 500])
def test_groups_are_those_of_pandas(rows):
    table = table_of(rows)
    groups = table.astype({"backend": str}).sort_values("m", kind="stable").groupby(["backend", "n"])
    found = grouped(table, ["backend", "n"], ["m", "latency"])
    assert [(key, values.T.tolist()) for key, values in found.items()] == [
        (key, own[["m", "latency"]].to_numpy().tolist()) for key, own in groups
    ]


@pytest.mark.parametrize("rows", [1, 40, 500])
def test_medians_are_those_of_pandas(rows):
    table = table_of(rows)[["n", "m", "latency"]]
    expected = table.groupby(["n", "m"], as_index=False).median()
    assert medians(table.to_numpy().T) == pytest.approx(expected.to_numpy().T)


@pytest.mark.parametrize("count", [1, 2, 10, 200])
def test_rising_is_scipys_isotonic_regression(count):
    logs = np.random.default_rng(count).normal(np.linspace(0, 3, count))
    assert rising(np.exp(logs)) == pytest.approx(np.exp(isotonic_regression(logs).x), rel=1e-12)
