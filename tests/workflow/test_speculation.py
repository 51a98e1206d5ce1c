"""Speculation from the config to the report."""

from pathlib import Path

from inferlab.records.stamp import read_stamp
from inferlab.records.tables import read_table
from tiny_study import REPORT

GPU = {"gpu": "mine", "device_memory_gib": 8, "peak_bandwidth_gb_per_s": 1, "peak_tflop_per_s": 1}


def test_concurrency_1_is_one_of_the_levels_and_no_batched_load_reaches_the_prediction(study):
    table = read_table(study.folder / "results/speculative/under_load.parquet")
    assert table["concurrency"].tolist() == [1] * 4 + [2] * 4 and table["identical"].all()
    assert "Does speculation pay under load?" in (study.folder / REPORT).read_text()
    summary = read_table(study.folder / "results/speculative/summary.parquet").query("k > 0")
    assert summary["end_to_end_speedup"].tolist() == table["measured_speedup"][:4].tolist()
    assert summary["forecast_speedup"].tolist() == table["predicted_tpot_speedup"][:4].tolist()
    inputs = read_stamp(study.folder / "results/speculative/load_predictions.parquet")["inputs"]
    names = {Path(each["path"]).stem for each in inputs}
    assert names == {"runs", "load_work", "load_costs", "agreement", "by_request"}


def test_the_studys_alpha_gives_the_break_even_on_another_gpu(study):
    speculating = {"timings": "other", "speculation": {"k": 2, "alpha": "study"}, "max_num_seqs": 4}
    plan = {
        "model": "models/target",
        "prompt_tokens": 9,
        "output_tokens": 3,
        "rate_per_s": 1,
        "tensor_parallel": [1],
    }
    plan |= {"gpus": {"mine": {name: value for name, value in GPU.items() if name != "gpu"}}}
    study.configure(
        studies=["replay", "plan"],
        timings={"other": GPU | {"model": "models/target"}},
        plan={"mine": plan | {"speculation": {"k": 2, "alpha": "study", "method": "ngram"}}},
        replay={
            "cells": {"here": None, "fast": speculating | {"concurrency": 3}},
            "capacity": {"here": speculating | {"max_num_seqs": [4]}},
        },
    )
    measurements = len(study.stored("measure_*"))
    assert not study.would_measure()
    study.run(REPORT)
    assert len(study.stored("measure_*")) == measurements
    assert read_table(study.folder / "results/replay/fast/break_even.parquet")["concurrency"].tolist() == [
        1,
        2,
        3,
        4,
    ]
    report = (study.folder / REPORT).read_text()
    for phrase in (
        "Does speculative decoding pay off for `fast`?",
        "no verification was timed",
        "models/draft drafts k = 2",
        "prompt_lookup_max",
        "--max-num-batched-tokens 2048 --speculative-config",
    ):
        assert phrase in report
