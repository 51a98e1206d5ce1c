import os
import re
import subprocess

import pandas as pd
import pytest
import yaml

from inferlab.workflow_root import WORKFLOW_ROOT
from tiny_study import REPORT, Study

# It stands in for PBS: it notes its options, and runs the job here.
QSUB = """#!/usr/bin/env bash
echo "$@" >>submitted
bash "${@: -1}" &>>jobs.log &
echo $!
"""
# Where there is a sinfo, Slurm's plugin looks for the other two as Snakemake starts.
STAND_INS = {"qsub": QSUB, "sinfo": "#!/bin/sh\necho gpu:4", "squeue": "#!/bin/sh", "scontrol": "#!/bin/sh"}
FAIL_ONCE = """
import pathlib

_record = Journal.record


def _record_then_fail(journal, cell, rows):
    _record(journal, cell, rows)
    if len(journal) == 1:
        pathlib.Path("failed once").touch()
        raise RuntimeError("the node went down")


Journal.record = _record_then_fail
"""


def on_cluster(study, profile):
    polling = ["--seconds-between-status-checks", "1"]  # by default, each job would wait up to ten
    return study.run(REPORT, "--profile", f"profiles/{profile}", *polling, python=("-m", "snakemake"))


def test_the_generic_profile_asks_for_a_gpu_and_a_node_only_to_time(study, tmp_path, monkeypatch):
    for name, script in STAND_INS.items():
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    study.configure(studies=["sampling"], device="auto")
    on_cluster(study, "cluster")
    submitted = {line.split()[1]: line for line in (study.folder / "submitted").read_text().splitlines()}
    assert "ncpus=2:mem=8000mb:ngpus=1 -l place=excl -l walltime=3600" in submitted["generate_answers"]
    assert "ncpus=1:mem=4000mb -l place=shared -l walltime=1800" in submitted["write_report"]
    assert study.pending() == set()


@pytest.mark.skipif(
    not os.environ.get("INFERLAB_TEST_SLURM"), reason=".ci/slurm runs this on a Slurm of its own"
)
def test_slurm_builds_a_report_and_a_retry_resumes(tmp_path):
    study = Study.create(tmp_path / "study")
    study.configure(studies=["speculative"], device="auto")
    study.append("source/workflow/inferlab/studies/speculative/measure.py", FAIL_ONCE)
    on_cluster(study, "slurm")
    assert "## Speculative decoding" in (study.folder / REPORT).read_text()
    assert (
        "Resuming after 1 finished measurements"
        in (study.folder / "results/logs/measure_speculation.log").read_text()
    )
    assert len(pd.read_parquet(study.folder / "results/speculative/runs.parquet")) == 10

    listing = subprocess.run(["scontrol", "show", "job", "--oneliner"], capture_output=True, text=True).stdout
    jobs = [dict(re.findall(r"(\w+)=(\S+)", line)) for line in listing.splitlines()]
    asked = {(job["Comment"], job["OverSubscribe"], job["MinMemoryNode"], job["JobState"]) for job in jobs}
    assert ("rule_measure_speculation", "NO", "8000M", "FAILED") in asked
    assert ("rule_measure_speculation", "NO", "16000M", "COMPLETED") in asked
    assert ("rule_write_report", "OK", "4000M", "COMPLETED") in asked
    assert "fetch_model" not in listing


def test_the_conda_environment_has_the_same_pins():
    pins = re.findall(r"^\w.*", (WORKFLOW_ROOT / "envs/requirements.txt").read_text(), re.MULTILINE)
    assert (
        yaml.safe_load((WORKFLOW_ROOT / "envs/environment.yaml").read_text())["dependencies"][-1]["pip"]
        == pins
    )
