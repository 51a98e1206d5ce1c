import json
import subprocess
import sys

import pytest

from inferlab.architecture.config import read_config, shape_of
from inferlab.architecture.described import shape_at, sizing_at
from inferlab.architecture.hub import model_folder
from inferlab.architecture.layers import sizing_of
from inferlab.records.cache import CACHE_VARIABLE
from inferlab.workflow_root import WORKFLOW_ROOT

LLAMA = WORKFLOW_ROOT / "data/cases/llama-70b"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.mark.parametrize("model", ["Qwen/Qwen3-32B-FP8", "openai/gpt-oss-20b"])
def test_what_is_remembered_is_what_transformers_gives(model, catalog, cache):
    config = read_config(location := model_folder(model, "config"))
    for _ in range(2):
        assert (shape_at(location), sizing_at(location)) == (shape_of(config), sizing_of(config))
    assert len(list(cache.glob("*/*.json"))) == 2


def test_an_edited_config_or_a_damaged_entry_is_worked_out_again(tmp_path, cache):
    fields = json.loads((LLAMA / "config.json").read_text())
    for layers in (2, 3):
        (tmp_path / "config.json").write_text(json.dumps(fields | {"num_hidden_layers": layers}))
        assert shape_at(tmp_path).layers == layers
    for entry in cache.glob("*/*.json"):
        entry.write_text(entry.read_text().replace('"layers": 3', '"layers": 9'))
    assert shape_at(tmp_path).layers == 3


def test_sizing_a_model_again_imports_neither_torch_nor_transformers():
    sizing_at(LLAMA)
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-c",
        "from inferlab.cli import main; main()",
        "size",
        LLAMA,
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (
        "parameters" in done.stdout and "typer" in imported and imported.isdisjoint({"torch", "transformers"})
    )
