"""Predictions against the engine, each from a fresh profile: python tests/benchmarks/own_engine.py replay|experts RUNS

`replay` is the default light and heavy cells. `experts` is the whole steps of a small mixture of experts.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from transformers import AutoConfig

from inferlab.pipeline.study_folder import create_study_folder
from inferlab.records.tables import read_table

EXPERTS = {
    "hidden_size": 512,
    "num_hidden_layers": 12,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "num_experts": 64,
    "num_experts_per_tok": 8,
    "moe_intermediate_size": 256,
    "vocab_size": 32000,
    "dtype": "bfloat16",
}


def build(folder, *arguments):
    command = [sys.executable, "-m", "snakemake", "--cores", "1", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return lambda name: read_table(folder / f"results/{name}.parquet")


def replay(folder):
    table = build(folder, "results/replay/latencies.parquet")
    means = table("replay/latencies").query("statistic == 'mean'").merge(table("replay/cells"), on="cell")
    print(means[["cell", "metric", "error_pct", "machine_slowdown_pct", "error_without_drift_pct"]].round(1))
    print(table("profile/quality")[["part", "visit_spread_pct"]].round(1))
    print(table("predictor/step_errors").round(1), flush=True)


def experts(folder):
    AutoConfig.for_model("qwen3_moe", **EXPERTS).save_pretrained(folder / "experts")
    (folder / "experts.yaml").write_text("profile: {model: experts}")
    table = build(folder, "results/predictor/step_errors.parquet", "--configfile", "experts.yaml")
    print(table("predictor/step_errors").round(1), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=["replay", "experts"])
    parser.add_argument("runs", type=int)
    parser.add_argument("--keep", type=Path, help="A folder in which to leave the studies.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for run in range(options.runs):
            study = Path(options.keep or scratch, f"{options.benchmark}-{run}")
            create_study_folder(study)
            globals()[options.benchmark](study)
