"""A study that tunes an autoscaler, writes its manifests, and replays the policy."""

import json

import pytest
import yaml

from inferlab.records.tables import read_table
from tiny_study import REPORT, Study, inferlab, merged

pytestmark = pytest.mark.slow
PLAN = {
    "model": "Qwen/Qwen3-32B-FP8",
    "prompt_tokens": 4500,
    "output_tokens": 100,
    "daily": {"trough_per_s": 0.3, "peak_per_s": 4, "hours": 2.1},
    "objectives": {"ttft_s": 4, "tpot_s": 0.1},
    "gpus": {"h100_sxm": {"price_per_gpu_hour": 2}},
    "autoscale": {"cold_start_s": 120, "metric": "running"},
    "tensor_parallel": 1,
    "max_num_seqs": 256,
    "max_num_batched_tokens": 1024,
    "compare": False,
    "frontier": False,
}


def test_a_day_gives_a_policy_a_figure_and_manifests_whose_edits_are_kept(tmp_path):
    study, changes = Study.create(tmp_path / "study"), {"studies": ["plan"], "plan": {"chat": PLAN}}
    study.configure(**changes)
    study.run("results/plan/chat/options.parquet")
    results = study.folder / "results"
    option = read_table(results / "plan/chat/options.parquet").iloc[0]
    only_the_option = {
        "timings": {"gpu": None},
        "replay": {"cells": {"here": None}, "capacity": {"here": None}},
    }
    changes = merged(changes | only_the_option, json.loads(option["config"])) | {
        "studies": ["plan", "replay"]
    }
    study.configure(**changes)
    study.run(REPORT)
    assert read_table(results / "replay/cells.parquet")["gpu_hours"].item() == pytest.approx(
        option["gpu_hours"]
    )
    assert "### Autoscale between" in study.report() and "day-chat.png" in study.report()
    assert inferlab("verify", results)[0] == 0

    scaled_object = results / "plan/chat/manifests/h100_sxm/apply/scaled-object.yaml"
    (trigger,) = yaml.safe_load(scaled_object.read_text())["spec"]["triggers"]
    assert float(trigger["metadata"]["threshold"]) == option["scaling_target"]
    scaled_object.write_text("mine")
    study.configure(**merged(changes, {"plan": {"chat": {"kubernetes": {"namespace": "prod"}}}}))
    assert study.pending() == {"write_manifests", "write_report"}
    assert "was edited" in study.run("results/plan/chat/manifests/folders.parquet", succeeds=False)
    assert scaled_object.read_text() == "mine"
