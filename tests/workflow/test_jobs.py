"""The commands of docs/jobs.md as a user types them, with tiny models and scripted servers in the config."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import batching_server
from inferlab.errors import InputError
from inferlab.pipeline.run import snakemake_command
from inferlab.pipeline.study_folder import Question
from inferlab.workflow_root import WORKFLOW_ROOT
from tiny import save_tiny_model
from tiny_study import merged

PAGE = (WORKFLOW_ROOT / "docs/jobs.md").read_text()
WALKS = {
    re.search(r"--job (\w+)", part)[1]: re.findall("```sh\n(.*?)```", part, re.DOTALL)
    for part in PAGE.split("\n## ")[1:]
}


def served(step_s):
    launch = [sys.executable, batching_server.__file__, "{port}", step_s]
    return {"url": None, "model": "m", "launch": launch, "local": False}


ONE_CANDIDATE = {"tensor_parallel": 1, "max_num_seqs": 256, "max_num_batched_tokens": 1024}
STAND_INS = {
    "fleet": {"plan": {"mine": {"tensor_parallel": [1], "window_s": [0, 20], "gpus": {"h100_sxm": None}}}},
    "architecture": {"plan": {"mine": ONE_CANDIDATE | {"rate_per_s": 6}}},
    "autoscaling": {"plan": {"mine": ONE_CANDIDATE | {"daily": {"hours": 2.1, "peak_per_s": 4}}}},
    "headroom": {"replay": {"what_if": {"launch": {"traffic_multiples": [3]}}}},
    "server": {
        "servers": {"mine": served(0.02)},
        "timings": {"live": {"probe_s": 10, "max_concurrency": 20, "gate_error_pct": 100}},
        "replay": {"what_if": {"today": {"confirm_s": 0, "synthetic": {"requests": 100}}}},
    },
    "loops": {
        "embedded": {"model": "../target"},
        "sampling": {"samples": 1, "settings": dict.fromkeys(["warmer", "presence", "repetition"])},
    },
    "speculation": {
        "speculative": {"target": "../target", "draft": "../draft", "k": [1], "max_new_tokens": 4}
    },
    "compare": {
        "servers": {"old": served(0.002), "new": served(0.01)},
        "concurrency": {"max_items": 4, "generation": {"requests": 8, "output_tokens": 4}},
        "check": {"min_accuracy_pct": 100},
    },
}
ANSWERS = {
    "fleet": ["Order", "H200", "p99 TTFT", "p95 TPOT", "vllm serve"],
    "architecture": ["Order", "router", "pools"],
    "autoscaling": ["fixed fleet", "manifests are in", "kind: ScaledObject"],
    "headroom": ["Launch day fails: add", "6 replicas"],
    "server": ["Probing", "carries up to"],
    "loops": [
        "It will measure:",
        "generate_answers (more-repetition, today)",
        "not measured yet",
        "jobs done",
        "logged answers",
    ],
    "speculation": ["At concurrency 16"],
    "compare": ["compared with", "Validation failed", "min_accuracy_pct"],
}


def typed(commands, folder):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.run(["bash", "-ec", commands], cwd=folder, env=environment, **options)


def without_nulls(value):
    if not isinstance(value, dict):
        return value
    return {name: without_nulls(each) for name, each in value.items() if each is not None}


@pytest.mark.parametrize("job", Question)
def test_a_walk_through_ends_in_an_answer(tmp_path, job, request):
    if "plan" in STAND_INS[job]:
        request.getfixturevalue("catalog")
    save_tiny_model(tmp_path / "target")
    save_tiny_model(tmp_path / "draft", seed=1)
    start, *later = WALKS[job]
    assert typed(start, tmp_path).returncode == 0
    (config,) = tmp_path.glob("*/config/config.yaml")
    assert len(config.read_text().splitlines()) <= 15
    edited = without_nulls(merged(yaml.safe_load(config.read_text()), STAND_INS[job]))
    config.write_text(yaml.safe_dump(edited, sort_keys=False))
    done = typed("".join(later), config.parents[1])
    assert done.returncode == (job == "compare"), done.stdout
    assert [said for said in ANSWERS[job] if said not in done.stdout] == [] and "jobid" not in done.stdout, (
        done.stdout
    )
    fetched = {path.stem for path in config.parents[1].glob("results/models/*/*.parquet")}
    assert ("weights" in fetched) == (job in ("loops", "speculation"))


@pytest.mark.parametrize(
    ("typed", "passed"),
    [
        ("", "results/report.md --cores 1"),
        (
            "Sampling --configfile a.yaml",
            'results/report.md --cores 1 --configfile a.yaml --config studies=["sampling"]',
        ),
        ("plan --config threads=2 -c2", 'results/report.md --config studies=["plan"] threads=2 -c2'),
        ("check -n", "check --cores 1 -n"),
    ],
)
def test_snakemakes_flags_pass_through(typed, passed):
    assert snakemake_command(typed.split())[3:] == passed.split()


def test_an_unknown_study_is_named():
    with pytest.raises(InputError, match="There is no study loops"):
        snakemake_command(["loops"])
