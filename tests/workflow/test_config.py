import json
import subprocess
import sys

import jsonschema
import pytest
import yaml
from typer.testing import CliRunner

from inferlab.cli import app
from inferlab.errors import InputError
from inferlab.pipeline.config import Config, load_config
from inferlab.workflow_root import WORKFLOW_ROOT
from tiny_study import merged


def shipped(name):
    return yaml.safe_load((WORKFLOW_ROOT / f"config/{name}.yaml").read_text())


@pytest.mark.parametrize("name", ["smoke", "full"])
def test_the_shipped_configs_are_valid(name):
    studies = load_config(merged(shipped("config"), shipped(name))).studies
    assert studies == sorted([*Config().studies, "plan"])


def test_command_line_strings_are_coerced_and_null_drops_an_entry():
    config = load_config({"speculative": {"k": ["4", "2"], "repeats": "3"}, "timings": {"old": None}})
    assert (config.speculative.k, config.speculative.repeats, config.timings) == ([2, 4], 3, {})


@pytest.mark.parametrize(
    "values",
    [
        {"threads": True},
        {"device": "gpu"},
        {"studies": []},
        {"timings": {"../x": {"path": "a"}}},
        {"timings": {"local": {"path": "a"}}},
    ],
)
def test_mistakes_are_named_by_their_path(values):
    with pytest.raises(InputError, match=next(iter(values))):
        load_config(values)


def test_init_overwrites_nothing(tmp_path):
    assert CliRunner().invoke(app, ["init", str(tmp_path)]).exit_code == 0
    (tmp_path / "config/config.yaml").write_text("mine")
    assert "already exists" in str(CliRunner().invoke(app, ["init", str(tmp_path)]).exception)
    assert (tmp_path / "config/config.yaml").read_text() == "mine"


def test_the_reference_and_the_schemas_are_current_and_take_the_shipped_files(tmp_path):
    subprocess.run([sys.executable, WORKFLOW_ROOT / "docs/build_reference.py", tmp_path], check=True)
    for file in tmp_path.iterdir():
        assert file.read_text() == (WORKFLOW_ROOT / "config" / file.name).read_text(), (
            "run docs/build_reference.py"
        )
    config, case = (json.loads((tmp_path / f"{name}.schema.json").read_text()) for name in ("config", "case"))
    for name in ("config", "smoke", "full"):
        jsonschema.validate(shipped(name), config)
    for path in WORKFLOW_ROOT.glob("data/cases/*.yaml"):
        jsonschema.validate(yaml.safe_load(path.read_text()), case)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"threads": 0}, config)


def test_choices_may_be_typed_in_any_case():
    config = load_config(
        {
            "device": "CPU",
            "studies": ["Replay"],
            "servers": {"s": {"url": "http://h/v1", "model": "M", "flavor": "vLLM"}},
        }
    )
    assert (config.device, config.studies, config.servers["s"].flavor) == ("cpu", ["replay"], "vllm")


def test_a_cell_on_its_timings_log_keeps_its_own_layout():
    cell = {"timings": "prod", "layout": {"hash_block_tokens": 64}}
    config = load_config({"timings": {"prod": {"log": "log.csv"}}, "replay": {"cells": {"a": cell}}})
    assert config.replayed.cells["a"].layout.hash_block_tokens == 64
