"""A study folder around servers that run as programs on loopback."""

import re
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager

import pandas as pd
import yaml

import batching_server
from inferlab.pipeline.study_folder import create_study_folder
from tiny_study import REPORT, Study


def entry(step_s):
    launch = [sys.executable, batching_server.__file__, "{port}", step_s]
    return {"model": "m", "flavor": "vllm", "launch": launch, "local": False}


def study_of(folder, **config):
    if not folder.exists():
        create_study_folder(folder)
    (folder / "config/config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    return Study(folder)


def table(study, name):
    return pd.read_parquet(study.folder / f"results/{name}.parquet")


def plain_report(study):
    return re.sub(r"\[([^\]]*)\]\[\d+\]", r"\1", (study.folder / REPORT).read_text())


def journalled(study):
    return b"".join(path.read_bytes() for path in study.folder.glob("results/measurements/*/.*.journal"))


@contextmanager
def running(port, step_s):
    with subprocess.Popen([sys.executable, batching_server.__file__, str(port), str(step_s)]) as server:
        try:
            for _ in range(300):
                try:
                    urllib.request.urlopen(f"http://127.0.0.1:{port}/version").close()
                    break
                except OSError:
                    time.sleep(0.1)
            yield server
        finally:
            server.kill()


def at_port(port):
    return {"url": f"http://127.0.0.1:{port}/v1", "model": "m", "flavor": "vllm", "local": False}


def tokens_generated(port):
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as page:
        return float(page.readline().split()[-1])


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None, process.communicate()[0]
        time.sleep(0.02)
