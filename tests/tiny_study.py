"""A study folder on tiny models, with a copy of the workflow that a test may edit."""

import os
import re
import shutil
import subprocess
import sys

import pyarrow.parquet as pq
import yaml
from typer.testing import CliRunner

from inferlab.cli import app
from inferlab.pipeline.study_folder import create_study_folder
from inferlab.records.stamp import read_stamp
from inferlab.records.store import Store
from inferlab.records.tables import read_table, write_table
from inferlab.workflow_root import WORKFLOW_ROOT
from made_up_timings import vidur_table
from tiny import save_tiny_model

REPORT = "results/report.md"
GRID = {
    "chunks": [2, 4, 8, 16],
    "contexts": [0, 4, 8, 16, 24, 32],
    "decode_batches": [1, 2],
    "mixed_points": 2,
}
FEW = {"requests": 6, "rate_per_s": 50, "prompt_tokens": 12, "output_tokens": 4}
CASE = "model: models/target\nuser: '<script>|`x`'\nmax_output_tokens: 4\nsamples: 2\n"
CONFIG = {
    "device": "cpu",
    "quote_user_text": True,
    "profile": {
        "model": "models/target",
        "tensor_parallel": [1, 2],
        "attention": GRID,
        "steps": GRID | {"chunks": [4], "contexts": [8]},
        "dense": {"tokens": [1, 4, 16], "sequences": [1, 2]},
        "timing": {"passes": 1, "samples": 2, "retimes": 0},
    },
    "timings": {"gpu": {"path": "timings.csv"}},
    "predictor": {"candidates": ["polynomial"], "draws": 2},
    "embedded": {"model": "models/target"},
    "sampling": {"prompts": "prompts.csv", "max_new_tokens": 24, "settings": {"greedy": {"temperature": 0}}},
    "replay": {
        "cells": {"here": {"synthetic": FEW, "measure": True, "run_if_gate_fails": True}},
        "capacity": {
            "here": {"synthetic": FEW, "requests": 20, "run_if_gate_fails": True, "price_per_gpu_hour": 2}
        },
    },
    "dissect": {"cases": {"hello": "case.yaml"}},
    "concurrency": {
        "items": "data/items/computed.jsonl",
        "max_items": 4,
        "levels": [1, 3],
        "generation": {"requests": 4, "output_tokens": 4},
    },
    "speculative": {
        "target": "models/target",
        "draft": "models/draft",
        "prompts": "prompts.csv",
        "k": [1, 2],
        "max_new_tokens": 6,
        "repeats": 1,
    },
}


def merged(base, changes):
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: merged(base.get(key), value) for key, value in changes.items()}


def edit_a_value(path, column, factor=2, rows=slice(1)):
    """As a careful forger would, who keeps the stamp."""
    table = pq.read_table(path)
    values = table[column].to_numpy().copy()
    values[rows] *= factor
    pq.write_table(
        table.set_column(table.schema.get_field_index(column), table.field(column), [values]), path
    )


def inferlab(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return result.exit_code, result.stdout


def rewrite(path, change, **stamp):
    """As if its rule had run again."""
    write_table(path, pq.read_schema(path), change(read_table(path)), read_stamp(path) | stamp)


class Study:
    def __init__(self, folder):
        self.folder = folder

    @classmethod
    def create(cls, folder):
        create_study_folder(folder)
        cls(folder).copy_the_source()
        save_tiny_model(folder / "models/target")
        save_tiny_model(folder / "models/draft", seed=1)
        (folder / "prompts.csv").write_text("id,text,category\na,Hello,<b>|`x`\n../$b$,Why not?,json\n")
        (folder / "case.yaml").write_text(CASE)
        vidur_table().to_csv(folder / "timings.csv", index=False)
        study = cls(folder)
        study.configure()
        return study

    def copy_the_source(self):
        for name in ("workflow", "scripts", "envs", "data"):
            shutil.copytree(WORKFLOW_ROOT / name, self.folder / "source" / name)
        shutil.copy(WORKFLOW_ROOT / "Snakefile", self.folder / "source")

    def edit(self, path, old, new):
        text = (self.folder / path).read_text()
        assert old in text
        (self.folder / path).write_text(text.replace(old, new))

    def copy_to(self, folder):
        shutil.copytree(self.folder, folder)
        return Study(folder)

    def configure(self, **changes):
        (self.folder / "config/config.yaml").write_text(
            yaml.safe_dump(merged(CONFIG, changes), sort_keys=False)
        )

    def append(self, path, text):
        with open(self.folder / path, "a") as file:
            file.write(text)

    def start(self, *arguments, python=("-m", "snakemake", "--cores", "1")):
        search_path = [str(self.folder / "source/workflow"), os.environ.get("PYTHONPATH")]
        return subprocess.Popen(
            [sys.executable, *python, *arguments],
            cwd=self.folder,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, search_path))},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def run(self, *arguments, succeeds=True, **options):
        process = self.start(*arguments, **options)
        output = process.communicate()[0]
        assert (process.returncode == 0) == succeeds, output
        return output

    def pending(self, target=REPORT):
        return set(re.findall(r"^(?:local)?rule (\w+):", self.run(target, "--dry-run"), re.MULTILINE))

    def would_measure(self, *arguments):
        """The rules that a dry run says are sure to measure."""
        output = self.run(*(arguments or [REPORT]), "--dry-run")
        assert "Traceback" not in output
        assert re.search("will measure:|Nothing needs measuring|Nothing to be done", output)
        certain = output.partition("It will measure:")[2].partition("Unless it finds")[0]
        return set(re.findall(r"^  (\w+)", certain, re.MULTILINE))

    def stored(self, rule="*"):
        return Store(self.folder / "results").recorded(rule)

    def pages(self):
        """The report's Markdown, by file."""
        paths = [self.folder / REPORT, *sorted(self.folder.glob("results/report/pages/*.md"))]
        return {path: path.read_text() for path in paths}

    def report(self):
        return "\n".join(self.pages().values())

    def results(self):
        return {path: path.read_bytes() for path in (self.folder / "results").rglob("*") if path.is_file()}
