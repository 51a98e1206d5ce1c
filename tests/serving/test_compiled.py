import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from inferlab import compiled
from inferlab.workflow_root import WORKFLOW_ROOT

TESTS = Path(__file__).parents[1]
WHERE = "import inferlab.serving.blocks as module; print(module.__file__)"
pytestmark = pytest.mark.slow


def python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True)


def test_the_compiled_core_and_its_source_give_the_same_requests(catalog, tmp_path):
    if not compiled.build_folder().is_dir() and not shutil.which("cc"):
        pytest.skip("there is no compiler")
    runs = [
        python(TESTS / "random_replays.py", tmp_path / f"{off}.npz", **{compiled.VARIABLE: off})
        for off in "01"
    ]
    fast, slow = (dict(np.load(tmp_path / f"{off}.npz")) for off in "01")
    assert fast.pop("is_compiled").all() and not slow.pop("is_compiled").any()
    np.testing.assert_equal(fast, slow)
    for column in ("preemptions", "prefix_hit_tokens", "rejected"):
        assert sum(values.any() for name, values in fast.items() if name.startswith(column)) > 10
    assert [run.stderr.count("is not compiled") for run in runs] == [0, 1]


@pytest.fixture
def checkout(tmp_path):
    shutil.copytree(WORKFLOW_ROOT / "workflow", tmp_path / "workflow")
    shutil.copy(WORKFLOW_ROOT / "hatch_build.py", tmp_path)
    return tmp_path


def test_a_build_that_an_edit_has_outdated_is_not_loaded(checkout):
    path = {"PYTHONPATH": str(checkout / "workflow")}
    assert python("-c", WHERE, **path).stdout.strip().endswith(".so") == compiled.is_compiled()
    with open(checkout / "workflow/inferlab/serving/scheduler.py", "a") as source:
        source.write("EDITED = True\n")
    assert python("-c", WHERE, **path).stdout.strip() == str(checkout / "workflow/inferlab/serving/blocks.py")


def test_without_a_compiler_the_build_succeeds_and_says_that_replays_are_slow(checkout):
    for declarations in checkout.glob("**/*.pxd"):
        if declarations.name != "work.pxd":
            declarations.unlink()
    assert compiled.SLOW in python(checkout / "hatch_build.py", CC="no-such-compiler").stderr
    assert python("-c", WHERE, PYTHONPATH=str(checkout / "workflow")).stdout.strip().endswith(".py")


def test_a_signal_interrupts_a_long_replay():
    script = """
import signal, scenarios
from inferlab.search.evaluate import evaluate
fleet = {"replicas": 1000, "routing": "least_loaded"}
scenario = scenarios.scenario_of(scenarios.LINEAR, synthetic={"requests": 2_000_000}, **fleet)
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 1)
try:
    evaluate(scenario)
except KeyboardInterrupt as error:
    while error.__traceback__.tb_next:
        error.__traceback__ = error.__traceback__.tb_next
    print(error.__traceback__.tb_frame.f_code.co_filename)"""
    where = python("-c", script, PYTHONPATH=os.pathsep.join([str(TESTS), *sys.path])).stdout.strip()
    assert where.endswith("compiled.py") or "serving" in where
