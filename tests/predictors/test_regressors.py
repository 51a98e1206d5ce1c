import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline

from inferlab.errors import InputError
from inferlab.predictors import StructuredAttentionPrefillRegressor as Prefill
from inferlab.predictors import StructuredDenseRegressor, terms
from inferlab.predictors.active import choose_points
from inferlab.predictors.formula import compile_formula, evaluate
from inferlab.predictors.solver import deal_folds
from made_up_timings import dense_ms, prefill_ms, prefills

LENGTH = st.integers(0, 2**17) | st.sampled_from(
    [2**power + nudge for power in range(17) for nudge in (0, 1)]
)


def mape(model, X, y):
    return np.abs(model.predict(X) / y - 1).mean()


@given(chunk=LENGTH, context=LENGTH, decodes=st.lists(LENGTH, min_size=1, max_size=300), more=LENGTH)
def test_no_term_is_negative_or_falls_when_a_step_grows(chunk, context, decodes, more):
    steps = [
        (chunk, context, decodes),
        (chunk + more, context, decodes),
        (chunk, context + more, decodes),
        (chunk, context, [*decodes, more]),
        (chunk, context, [decodes[0] + more, *decodes[1:]]),
    ]
    columns = np.array([(q, kv, len(each), sum(each), max(each)) for q, kv, each in steps], dtype=float).T
    variables = dict(zip(["chunk", "context", "decodes", "decode_tokens", "longest"], columns, strict=True))
    values = evaluate([term.formula for term in terms.PREFILL + terms.DECODE + terms.MIXED], variables)
    assert (values[0] >= 0).all() and (values[1:] >= values[0]).all()


@given(seed=st.integers(0, 1000), rows=st.integers(1, 60))
def test_a_fit_to_pure_noise_is_still_monotone_and_not_negative(seed, rows):
    X = prefills()[0].sample(rows, random_state=seed)
    model = Prefill().fit(X, np.random.default_rng(seed).lognormal(0, 3, rows))
    sweep = np.arange(1, 9000, 37)
    for chunk, context in ((sweep, 300), (100, sweep)):
        times = model.predict(pd.DataFrame({"prefill_chunk_size": chunk, "kv_cache_size": context}))
        assert times.min() >= 0 and (np.diff(times) >= -1e-9 * times.max()).all()


def test_a_tiled_kernel_is_predicted_far_beyond_the_range_and_flagged_there():
    model = Prefill().fit(*prefills(noise=0.01))
    far = pd.DataFrame({"prefill_chunk_size": [8192, 130, 4096], "kv_cache_size": [40_000, 40_000, 0]})
    assert mape(model, far, prefill_ms(far["prefill_chunk_size"], far["kv_cache_size"])) < 0.04
    assert model.is_extrapolating(far).all() and not model.is_extrapolating(prefills()[0]).any()


@pytest.mark.parametrize("factor", [0.001, 0.2, 5, 1000])
def test_outliers_do_not_move_the_fit(factor):
    X, y = prefills(noise=0.01)
    y.iloc[::13] *= factor
    assert np.abs(Prefill().fit(X, y).predict(X) / prefills()[1] - 1).median() < 0.01


def test_intervals_cover_nine_in_ten_new_measurements():
    covered = []
    for seed in range(10):
        X, fresh = prefills(noise=0.05, seed=100 + seed)
        low, high = Prefill().fit(*prefills(noise=0.05, seed=seed)).predict_interval(X).T
        covered += fresh.between(low, high).tolist()
    assert 0.86 < np.mean(covered) < 0.95


def test_it_stands_in_for_vidurs_forest():
    X, y = prefills()
    vidur = X[["kv_cache_size"]].assign(prefill_chunk_size_squared=X["prefill_chunk_size"] ** 2)
    search = GridSearchCV(
        make_pipeline(Prefill()), {"structuredattentionprefillregressor__ridge": [0.01, 1]}, cv=GroupKFold(3)
    )
    best = pickle.loads(pickle.dumps(search.fit(vidur, y, groups=X["kv_cache_size"]).best_estimator_))
    assert mape(best, vidur, y) < 0.01
    np.testing.assert_allclose(best.predict(vidur.to_numpy()), best.predict(X))
    with pytest.raises(NotFittedError):
        clone(best[-1]).predict(X)


def test_the_terms_add_up_to_the_prediction_in_any_unit():
    X, y = prefills(noise=0.02)
    model, scope = Prefill().fit(X, y), {"chunk": 200, "context": 900, "ceil": np.ceil}
    by_hand = sum(weight * eval(formula, scope) for formula, weight in model.terms_.items())
    assert model.predict([[200, 900]])[0] == pytest.approx(by_hand)
    assert Prefill().fit(X, y * 1e-6).predict([[200, 900]])[0] == pytest.approx(by_hand * 1e-6)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (X.drop(columns="kv_cache_size"), y), "kv_cache_size"),
        (lambda X, y: (-X, y), "not negative"),
        (lambda X, y: (X, y * 0), "positive"),
        (lambda X, y: (X, y * np.nan), "finite"),
        (lambda X, y: (X, y[1:]), "rows"),
    ],
)
def test_bad_training_data_is_refused(spoil, message):
    with pytest.raises(ValueError, match=message):
        Prefill().fit(*spoil(*prefills()))


def test_a_dense_operator_is_flat_then_linear_also_past_its_largest_size():
    sizes = pd.DataFrame({"size": [1, 2, 4, 8, 16, 32, 64, 128, 256, 512]})
    model = StructuredDenseRegressor().fit(sizes, np.maximum(sizes["size"], 32) / 100)
    assert model.predict([[3], [100], [2000]]) == pytest.approx([0.32, 1, 20], rel=0.02)


def test_folds_hold_contexts_out_whole_and_never_the_empty_one():
    assert deal_folds(np.array([0, 60, 10, 20, 30, 40, 50, 10, 0])).tolist() == [-1, 0, 0, 1, 2, 3, 4, 0, -1]


def test_chosen_points_beat_random_ones():
    X, y = prefills(noise=0.01)
    times = pd.Series(dtype=float)
    while len(times) < 36:
        times = pd.concat([times, y[choose_points(Prefill, X, times, 6)]])
    random_sets = [y.sample(36, random_state=seed) for seed in range(9)]
    chosen, *random = [
        mape(Prefill().fit(X.loc[each.index], each), *prefills()) for each in (times, *random_sets)
    ]
    assert times.index.is_unique and chosen < np.median(random)


@pytest.mark.parametrize(
    "formula", ["__import__('os')", "chunk.real", "9**9**9", "'a' * 9", "[1]", "open(1, 2)", "1 +"]
)
def test_a_saved_formula_cannot_run_code(formula):
    with pytest.raises(InputError):
        compile_formula(formula)


def test_the_dense_fit_holds_at_its_smallest_size_and_its_interval_is_as_narrow_as_its_data():
    sizes = pd.DataFrame({"size": 2 ** np.arange(12)})
    model = StructuredDenseRegressor().fit(sizes, dense_ms(sizes["size"]))
    assert model.predict(sizes) == pytest.approx(dense_ms(sizes["size"]), rel=0.01)
    assert model.fitted_.interval == pytest.approx((1, 1))
    sizes, noise = (
        pd.DataFrame({"size": np.arange(1, 2000, 10)}),
        np.random.default_rng(0).normal(1, 0.05, (2, 200)),
    )
    low, high = model.fit(sizes, dense_ms(sizes["size"]) * noise[0]).predict_interval(sizes + 3).T
    assert 0.85 <= (dense_ms(sizes["size"] + 3) * noise[1]).between(low, high).mean() <= 0.98


@pytest.mark.parametrize(("noise", "most_pct"), [(0.03, 3), (0.08, 8)])
def test_bends_that_only_noise_supports_are_not_carried_beyond_the_range(noise, most_pct):
    """A CPU's times are a polynomial, with now and then a disturbed point."""
    X = pd.MultiIndex.from_product(
        [[4, 16, 32, 64, 128, 256, 384, 512], [0, 32, 64, 128, 256, 384, 512, 768, 1024, 1536, 2048]],
        names=["prefill_chunk_size", "kv_cache_size"],
    ).to_frame(index=False)
    chunk, context = X["prefill_chunk_size"], X["kv_cache_size"]
    truth = 0.05 + 2e-4 * context + 1e-3 * chunk + 3e-5 * chunk * (context + chunk / 2)
    near, errors = chunk + context <= 1280, []
    for seed in range(100, 130):
        rng = np.random.default_rng(seed)
        times = truth * rng.lognormal(0, noise, len(X)) * np.where(rng.random(len(X)) < 0.1, 1.3, 1)
        errors.append(100 * mape(Prefill().fit(X[near], times[near]), X[~near], truth[~near]))
    assert np.quantile(errors, 0.9) < most_pct and np.mean(errors) < most_pct / 2


def test_a_dense_operators_slow_last_point_is_not_carried_outwards_as_a_slope():
    sizes = pd.DataFrame({"size": 2 ** np.arange(10)})
    times = sizes["size"] * np.where(sizes["size"] == 512, 1.5, 1)
    assert StructuredDenseRegressor().fit(sizes, times).predict([[8192]])[0] <= 1.5 * 8192 * 1.01
