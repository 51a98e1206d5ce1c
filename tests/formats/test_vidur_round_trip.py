"""A profile of fixed, noisy times is exported as Vidur's folder and imported again."""

import numpy as np
import pandas as pd
import pytest

from inferlab.architecture.config import shape_of
from inferlab.formats.timing_files import timing_files
from inferlab.formats.timing_tables import (
    ATTENTION,
    DENSE,
    EXPERTS,
    HOST,
    PRODUCT_ROLES,
    PRODUCTS,
    WINDOWED,
    operator_row,
    step_row,
)
from inferlab.formats.timings import read_timings, read_windowed
from inferlab.formats.vidur import LAYER_RATIO
from inferlab.formats.vidur_export import Exported, export_profile
from inferlab.predictors import StepCostModel
from inferlab.records.tables import as_frame
from inferlab.studies.profile.apportion import vidur_operators
from inferlab.studies.profile.grid import grid_steps
from inferlab.studies.profile.settings import DenseGrid, Grid
from tiny import tiny_config

CONDITIONS = {"method": "wall_clock", "backend": "made_up", "precision": "float32"}
GRID = Grid(chunks=[2, 8, 16], contexts=[0, 4, 8, 16], decode_batches=[1, 2, 4], mixed_points=30)
MODELS = {
    "dense": {},
    "windowed experts": {"family": "mixtral", "sliding_window": 17},
    "gpt2": {"family": "gpt2"},
}


def profile(shape, tp, tokens):
    rng = np.random.default_rng(0)

    def timed(rows, schema):
        table = pd.DataFrame(rows).assign(**CONDITIONS)
        return as_frame(
            table.assign(median_ms=table["median_ms"] * rng.lognormal(0, 0.2, len(table))), schema
        )

    def operator(name, per, sized_by, fixed_ms, each_ms):
        sizes = tokens if sized_by == "tokens" else [1, 2, 4]
        return [
            operator_row(tp, name, per, sized_by, size) | {"median_ms": fixed_ms + each_ms * size}
            for size in sizes
        ]

    heads = {"q_heads": shape.q_heads // tp, "kv_heads": shape.kv_heads // tp, "head_dim": shape.head_dim}
    steps = [
        step_row(step, tp) | heads | {"median_ms": 0.02 + 1e-4 * step.tokens() * step.longest()}
        for step in grid_steps(GRID)
    ]
    dense = [
        *operator("layer", "layer", "tokens", 0.3, 0.01),
        *operator("embedding", "step", "tokens", 0.02, 0.001),
        *operator("lm_head", "step", "sequences", 0.1, 0.02),
        *operator(HOST, "step", "sequences", 0.1, 0.01),
        *(operator(EXPERTS, "layer", "tokens", 0.2, 0.02) if shape.experts else []),
    ]
    names = [name for name in PRODUCT_ROLES if not (shape.experts and name.startswith("mlp"))]
    products = [
        row
        for place, name in enumerate(names)
        for row in operator(name, "layer", "tokens", 0.08 - 0.02 * place, 0.001 * (1 + place) / 2)
    ]
    windowed = (
        timed([step | {"window": shape.window} for step in steps], WINDOWED)
        if shape.window
        else as_frame([], WINDOWED)
    )
    return timed(steps, ATTENTION), windowed, timed(dense, DENSE), timed(products, PRODUCTS)


def imported(folder, shape, tp):
    files = timing_files(str(folder))
    return StepCostModel.fit(*read_timings(files, shape), shape, tp, read_windowed(files))


def there_and_back(folder, shape, tp, tables):
    attention, windowed, dense, products = tables
    exported = Exported(attention, windowed, dense, vidur_operators(dense, products, shape))
    export_profile(exported, shape, "tiny", "made up", folder)
    return StepCostModel.fit(attention, dense, shape, tp, windowed), imported(folder, shape, tp)


STEPS = [([], [20]), ([], [3, 30]), ([(4, 0)], []), ([(16, 24)], []), ([(9, 8)], [16, 32]), ([(900, 0)], [])]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("tp", "tokens"), [(1, DenseGrid().tokens), (2, [1, 4, 16])])
@pytest.mark.slow
def test_an_exported_profile_imports_to_the_same_prices(tmp_path, model, tp, tokens):
    """The times are noisy enough to fall from one size to the next, and the last step is beyond those timed."""
    shape = shape_of(tiny_config(**MODELS[model]))
    ours, back = there_and_back(tmp_path, shape, tp, profile(shape, tp, tokens))
    assert back.window == ours.window == shape.window and back.parts.keys() == ours.parts.keys()
    for step in STEPS:
        expected, found = ours.price(*step), back.price(*step)
        assert (found.ms, found.low_ms, found.high_ms) == pytest.approx(
            (expected.ms, expected.low_ms, expected.high_ms), rel=1e-6
        )
        assert (set(found.estimated), found.extrapolating) == (
            set(expected.estimated),
            expected.extrapolating,
        )


def test_vidurs_operators_add_up_to_the_fitted_layer_and_an_edit_of_them_counts(tmp_path):
    shape = shape_of(tiny_config())
    ours, _ = there_and_back(tmp_path, shape, 1, profile(shape, 1, DenseGrid().tokens))
    mlp = pd.read_csv(tmp_path / "mlp.csv")
    parts = mlp.filter(like="time_stats").drop(columns="time_stats.emb.median")
    fitted_ms = ours.parts["layer"].fitted.predict({"size": mlp["num_tokens"].to_numpy(float)})
    assert parts.sum(axis=1).tolist() == pytest.approx(fitted_ms.tolist())

    mlp.assign(**(2 * parts)).to_csv(tmp_path / "mlp.csv", index=False)
    assert imported(tmp_path, shape, 1).function("layer")(size=8)[0] == pytest.approx(
        2 * ours.function("layer")(size=8)[0]
    )

    mlp.drop(columns=LAYER_RATIO).to_csv(tmp_path / "mlp.csv", index=False)
    by_operator = imported(tmp_path, shape, 1)
    assert "mlp_up_proj" in by_operator.parts and not by_operator.refusal
