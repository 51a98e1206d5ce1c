"""Exporting a profile, and the report on one that was made on a GPU."""

import pandas as pd
import pytest

from inferlab.predictors import StepCostModel
from inferlab.records.stamp import read_stamp
from inferlab.records.tables import read_table
from tiny import save_tiny_model
from tiny_study import REPORT, rewrite

# Vidur selects rows by these, and trains on each of these operators.
VIDUR_KEYS = "n_head n_kv_head n_embd n_expanded_embd use_gated_mlp vocab_size".split()
VIDUR_OPERATORS = "attn_pre_proj attn_rope attn_post_proj mlp_up_proj mlp_act mlp_down_proj add".split()
STEPS = [([], [20]), ([], [3, 30]), ([(4, 0)], []), ([(16, 24)], []), ([(9, 8)], [16, 32])]
WINDOWED_EXPERTS = {"family": "mixtral", "sliding_window": 17}


@pytest.mark.parametrize("model", [None, WINDOWED_EXPERTS])
def test_an_exported_profile_imports_to_the_same_prices(study, model):
    name = "models/other" if model else "models/target"
    if model:
        save_tiny_model(study.folder / name, **model)
    study.configure(profile={"model": name})
    study.run("results/profile/vidur/mlp.csv", "results/predictor/local/cost_model.parquet")
    mlp = pd.read_csv(study.folder / "results/profile/vidur/mlp.csv")
    assert mlp[VIDUR_KEYS].drop_duplicates().to_numpy().tolist() == [[4, 2, 32, 48, True, 264]]
    times = mlp[[f"time_stats.{operator}.median" for operator in VIDUR_OPERATORS]]
    assert len(times) == 6 and (times >= 0).all(axis=None) and (model or (times > 0).all(axis=None))

    study.configure(
        profile={"model": name}, timings={"back": {"path": "results/profile/vidur", "model": name}}
    )
    study.run("results/predictor/back/cost_model.parquet")
    assert read_stamp(study.folder / "results/timings/back/attention.parquet")["engine"] == "inferlab"
    for tp in (1, 2):
        ours, back = (
            StepCostModel.load(study.folder / f"results/predictor/{timings}/cost_model.parquet", tp)
            for timings in ("local", "back")
        )
        assert back.window == ours.window == (model and 17)
        for step in STEPS:
            assert back.price(*step).ms == pytest.approx(ours.price(*step).ms, rel=1e-6)


def test_the_report_holds_a_gpus_profile_against_the_catalog(study, catalog):
    """The CPU's timings under an H100's name: a slow card, whose kernels are nothing like vLLM's."""
    settings = {"studies": ["profile"], "device": "auto"}
    study.configure(**settings)
    study.run(REPORT)
    assert "NVIDIA" not in study.report()

    samples = study.folder / "results/profile/attention_samples.parquet"
    h100 = read_stamp(samples)["measured_on"][-1] | {"device": "cuda", "name": "NVIDIA H100 80GB HBM3"}
    rewrite(
        samples, lambda rows: rows, measured_on=[h100 | {"dtype": "bfloat16"}], slower_because="it is a test"
    )
    study.run(REPORT)
    report = study.report()
    parts = read_table(study.folder / "results/profile/catalog_parts.parquet")
    assert len(parts) == 3 and (parts["catalog_ratio"] > 0).all()
    for phrase in ("is slow", "does not stand for vLLM", "replays no CUDA graphs", "catalog-local.png"):
        assert phrase in report
