import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor

import made_up_timings as gpu
from inferlab.formats.timing_tables import DENSE
from inferlab.formats.timings import read_timings
from inferlab.formats.vidur import DECODE_TIME, PREFILL_TIME
from inferlab.records.tables import as_frame
from inferlab.studies.predictor.audit import audit
from inferlab.studies.predictor.in_one_process import gated
from inferlab.studies.predictor.in_one_process import scores as ablation_of
from inferlab.studies.predictor.measure import is_monotone_and_nonnegative, splits
from inferlab.studies.predictor.physics import Ceilings
from inferlab.studies.predictor.settings import CANDIDATE_NAMES, Ablation

NO_OPERATORS = as_frame([], DENSE)


@pytest.fixture
def imported(tmp_path):
    def imported(table):
        table.to_csv(tmp_path / "t.csv", index=False)
        return read_timings([str(tmp_path / "t.csv")]).attention

    return imported


def judge(attention, candidates=("polynomial",)):
    (verdict,) = gated(attention, NO_OPERATORS, None).gate.to_dict("records")
    return ablation_of(attention, candidates).set_index("candidate"), verdict


@pytest.mark.slow
def test_the_ablation_scores_the_forest_as_a_plain_script_would(imported):
    batched = gpu.vidur_table().head(7).assign(batch_size=2)
    scores, verdict = judge(imported(pd.concat([gpu.vidur_table(), batched])), CANDIDATE_NAMES)
    X, y = gpu.prefills()
    features, errors = np.c_[X["kv_cache_size"], X["prefill_chunk_size"] ** 2], []
    for fold in range(5):
        out = X["kv_cache_size"].isin(gpu.CONTEXTS[1:][fold::5])
        forest = RandomForestRegressor(250, max_depth=8, random_state=0).fit(features[~out], y[~out])
        errors += list(100 * abs(forest.predict(features[out]) / y[out] - 1))
    assert scores.loc["rf_single", "heldout_context_mape_pct"] == pytest.approx(np.mean(errors), rel=0.01)
    assert scores.loc["rf_all", ["rows_used", "duplicate_feature_groups"]].tolist() == [len(X) + 7, 7]
    assert scores["beyond_range_mape_pct"].idxmin() == "structured_single" and verdict["passed"]
    assert scores["from_48_points_mape_pct"].notna().all()


def test_no_split_leaks_its_test_rows(imported):
    singles = imported(gpu.vidur_table()).query("kind == 'prefill'")
    for split in splits(singles, singles, Ablation()):
        assert len(split.test) and split.train.index.intersection(split.test.index).empty
        if split.protocol == "context":
            assert not set(split.train["kv_cache_size"]) & set(split.test["kv_cache_size"])
        if split.protocol == "beyond":
            assert (split.train["prefill_chunk_size"] + split.train["kv_cache_size"]).max() <= 2560


@pytest.mark.parametrize("formula", ["kv_cache_size - 1", "9000 - prefill_chunk_size"])
def test_a_negative_or_falling_model_is_caught(formula):
    class Model:
        def predict(self, X):
            return X.eval(formula).to_numpy()

    assert not is_monotone_and_nonnegative(Model(), gpu.prefills()[0])


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda t: t.head(12), "too little data"),
        (lambda t: t.head(2), "too little data"),
        (lambda t: t[~t["is_prefill"]], "too little data"),
        (lambda t: t.assign(**{DECODE_TIME: 1e-4}), "physically impossible"),
        (lambda t: t.assign(**{PREFILL_TIME: t[PREFILL_TIME] * (1 + t.index % 3)}), "above the limit"),
    ],
)
def test_the_gate_fails_with_its_reason(imported, spoil, reason):
    _, verdict = judge(imported(spoil(gpu.vidur_table())))
    assert not verdict["passed"] and reason in verdict["reason"]


def test_the_audit_finds_duplicates_inversions_and_rates(imported):
    table = gpu.vidur_table()
    repeat = table.head(1).assign(**{PREFILL_TIME: table[PREFILL_TIME][0] * 1.1})
    table.loc[table.eval("prefill_chunk_size == 16 and kv_cache_size == 4096"), PREFILL_TIME] = (
        gpu.prefill_ms(16, 3072) / 2
    )
    (row,) = audit("t", imported(pd.concat([table, repeat])), NO_OPERATORS, None, Ceilings(gb_per_s=100))
    assert (row["duplicate_groups"], row["inversions"]) == (1, 1)
    assert (row["duplicate_spread_pct"], row["worst_inversion_pct"]) == pytest.approx((10, 50))
    read_bytes = 32 * 4096 * 2 * 2 * 128 * 2
    assert row["implied_bandwidth_gb_per_s"] == pytest.approx(read_bytes / gpu.decode_ms(32, 32 * 4096) / 1e6)
    assert not row["possible"] and "stated peak is 100" in row["reason"]
