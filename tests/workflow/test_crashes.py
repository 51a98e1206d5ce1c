"""A run that is killed, or that fills its disk, is finished by the same command."""

import json
import os
import shutil
import signal
import subprocess
import time

import pandas as pd
import pytest

from inferlab.audit.folder import ResultsFolder
from inferlab.audit.verify import verify
from inferlab.records.stamp import is_intact, read_stamp
from tiny_study import REPORT

RUNS, JOURNALS = "results/speculative/runs.parquet", "results/measurements/measure_speculation/.*.journal"
LONGER = {"studies": ["speculative"], "speculative": {"repeats": 15, "max_new_tokens": 30}}


def journalled(study):
    try:
        lines = [
            line for path in study.folder.glob(JOURNALS) for line in path.read_bytes().split(b"\n")[1:-1]
        ]
    except FileNotFoundError:
        return []
    return [run["total_s"] for line in lines for run in json.loads(line.partition(b" ")[2])[1]]


def assert_whole(study):
    for table in study.folder.glob("results/**/*.parquet"):
        assert is_intact(table, read_stamp(table)), table


def assert_finished_with(study, cells):
    study.run(REPORT)
    times = pd.read_parquet(study.folder / RUNS)["total_s"].tolist()
    assert len(times) == 150 and times[: len(cells)] == cells
    assert not [each for each in verify(ResultsFolder(study.folder)) if each.state != "note"]
    assert not [*study.folder.glob("results/**/*.journal"), *study.folder.glob("results/**/*.partial")]


def test_killed_at_ten_moments(study):
    study.configure(**LONGER)

    def is_new(path):
        try:
            return (study.folder / path).stat().st_mtime >= started
        except FileNotFoundError:
            return False

    moments = [
        lambda: time.time() > started + 1,
        lambda: not (study.folder / REPORT).exists(),
        lambda: len(journalled(study)) >= 5,
        lambda: len(journalled(study)) >= len(cells) + 20,
        lambda: is_new("results/logs/measure_speculation.log"),
        lambda: is_new(RUNS),
        lambda: is_new("results/logs/summarize_speculation.log"),
        lambda: is_new("results/speculative/summary.parquet"),
        lambda: is_new("results/report/figures"),
        lambda: is_new(REPORT),
    ]
    cells = []
    for has_come in moments:
        started, process = time.time(), study.start(REPORT)
        while not has_come() and process.poll() is None:
            time.sleep(0.002)
        assert process.poll() is None, process.communicate()[0]
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
        assert_whole(study)
        now = journalled(study) or cells
        assert now[: len(cells)] == cells
        cells = now
    assert len(cells) >= 25
    assert_finished_with(study, cells)


def test_a_full_disk(finished, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", disk], capture_output=True
    ).returncode:
        pytest.skip("needs the right to mount a small disk")
    try:
        study = finished.copy_to(disk / "study")
        study.configure(**LONGER)
        process = study.start(REPORT)
        while len(journalled(study)) < 5:
            assert process.poll() is None
            time.sleep(0.002)
        with open(disk / "ballast", "wb") as ballast:
            os.posix_fallocate(ballast.fileno(), 0, shutil.disk_usage(disk).free - 8192)
        assert "No space left" in process.communicate()[0] and process.returncode
        assert_whole(study)
        cells = journalled(study)
        assert 5 <= len(cells) < 150 and not (study.folder / REPORT).exists()
        (disk / "ballast").unlink()
        assert_finished_with(study, cells)
    finally:
        subprocess.run(["umount", disk], check=True)
