"""A study folder that knows only a Prometheus server's URL."""

import json
import os
import re
import subprocess
import sys
import time

import pytest
import yaml

import inferlab
from inferlab.formats.traces import read_trace
from inferlab.manifests.files import write_manifests
from inferlab.manifests.settings import Kubernetes
from inferlab.pipeline.study_folder import create_study_folder
from inferlab.records.stamp import read_stamp
from inferlab.records.tables import read_table
from manifests.written import POLICY, changed, option_of
from metered_fleet import MODEL, Machine, requests, scraped, served_by
from mock_prometheus import MockPrometheus, reply_of

pytestmark = pytest.mark.slow
SECRET = "tok-7f3a9c1e5b2d8046aa"
EVERY = requests([2, 6, 9, 4], 150, output=40)


@pytest.fixture(scope="module")
def series():
    return scraped(served_by(EVERY, [Machine()] * 2), 600, start_s=time.time() - 700)


def test_a_url_gives_a_report_and_the_fetch_is_stored(tmp_path, series):
    create_study_folder(folder := tmp_path / "study")

    def run(*arguments):
        command = [sys.executable, "-m", "snakemake", *arguments, "--cores", "2"]
        done = subprocess.run(
            command, cwd=folder, env=os.environ | {"TOKEN": SECRET}, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        assert SECRET not in done.stdout + done.stderr

    with (mock := MockPrometheus(series)).running() as url:
        live = {"prometheus": url, "model": MODEL, "api_key_env": "TOKEN"}
        config = {
            "studies": ["replay"],
            "timings": {"live": live},
            "replay": {"cells": {"now": {"timings": "live"}}},
        }
        (folder / "config/config.yaml").write_text(yaml.safe_dump(config))
        run()
    assert {each["Authorization"] for each in mock.headers} == {f"Bearer {SECRET}"}
    own = folder / "results/timings/live"
    assert (
        "Does the latency model `live` predict the fleet?\n\n**Yes"
        in (folder / "results/report.md").read_text()
    )
    assert len(read_trace(own / "traffic.parquet")) == pytest.approx(len(EVERY), rel=0.01)
    assert read_table(own / "fit.parquet")["replicas"].item() == 2
    assert not [path for path in folder.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]

    taken = read_stamp(own / "intervals.parquet")["measurement"]
    (own / "intervals.parquet").unlink()
    run("results/timings/live/intervals.parquet")
    assert read_stamp(own / "intervals.parquet")["measurement"] == taken


def test_a_python_call_takes_an_export(tmp_path, series):
    (export := tmp_path / "export.json").write_text(reply_of(series))
    run = inferlab.replay(prometheus=export, model=MODEL, prompt_tokens=600, output_tokens=40, rate_per_s=1)
    assert run.requests["replica"].nunique() == 2
    assert run.requests["tpot_s"].mean() == pytest.approx(0.021, rel=0.1)


def test_a_manifests_check_says_that_the_running_fleet_misses_its_plan(tmp_path, series):
    option = changed(option_of(), {"objectives": {"ttft_s": 0.04}, "autoscale": POLICY})
    (folder,) = write_manifests(tmp_path, [option], Kubernetes())
    pods = {"chat-0": "llm-7d9c5b6f4-x2x4z", "chat-1": "llm-7d9c5b6f4-q8w9k"}
    ours = {
        "namespace": "default",
        "model_name": json.loads(option["config"])["timings"]["h100_sxm"]["model"],
    }
    (export := tmp_path / "export.json").write_text(
        reply_of([(labels | ours | {"pod": pods[labels["pod"]]}, *samples) for labels, *samples in series])
    )
    check = folder / "check.yaml"
    check.write_text(check.read_text().replace(Kubernetes().prometheus, str(export)))
    command = re.search(r"(?m)^inferlab init .*", (folder / "README.md").read_text())[0]
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    done = subprocess.run(
        command,
        shell=True,
        cwd=folder,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    printed = " ".join(done.stdout.split())
    assert "The running fleet misses its TTFT objective" in printed and "and 2 at most" in printed
